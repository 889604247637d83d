"""A flat potential is reported once, and nothing else is."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import llmguide
from benchmarks.crafting import Crafting, Game
from llmguide.abstractions import FromFunctions

SIDE = 30
WAYS = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}


def walk(cell, way):
    return tuple(min(max(a + b, 0), SIDE - 1) for a, b in zip(cell, way, strict=True))


class Field(gym.Env):
    """From one corner to the other. It observes a clock too. Action 4 waits, or jams the gate."""

    observation_space, action_space = spaces.Box(0, 10**6, (4,)), spaces.Discrete(5)

    def __init__(self, clock=0, jams=False):
        self._tick, self._jams = clock, jams

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cell, self._jammed, self._time = (0, 0), False, 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self._cell = walk(self._cell, [*WAYS.values(), (0, 0)][action])
        self._jammed |= self._jams and action == 4
        self._time += self._tick
        won = self._cell == (SIDE - 1, SIDE - 1) and not self._jammed
        return np.float32([*self._cell, self._jammed, self._time]), float(won), won, False, {}


def field(**options):
    return gym.wrappers.TimeLimit(Field(**options), 1000)


def route(moves):
    return FromFunctions(lambda obs: tuple(obs[:3].astype(int)), moves, (29, 29, 0).__eq__)


def every_way(state):
    found = {name: (*walk(state[:2], way), state[2]) for name, way in WAYS.items()}
    return found | {"jam": (*state[:2], 1)}


def stages(moves):
    return FromFunctions(lambda obs: int(obs[0] > 27), moves, lambda state: state == 2, span=60)


HEALTHY = route(every_way)
ONLY_THE_EDGE = route(lambda s: every_way(s) if s[1] == 0 or s[0] == SIDE - 1 else {})
ONE_STEP = stages(lambda state: {"cross": 2})
TWO_STEPS = stages(lambda state: {"go on": state + 1})
FLAT = [(ONLY_THE_EDGE, "no way to the goal"), (ONE_STEP, "apart"), (TWO_STEPS, "apart")]


def warned(*envs, actions=None, steps=1500):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for env in envs:
            env.reset(seed=0)
        for env in envs * steps:
            if any(env.step(rng.choice(actions or env.action_space.n))[2:4]):
                env.reset()
    return [str(each.message) for each in caught if "flat" in str(each.message)]


def shaped(abstraction, shaping="dense", **options):
    return llmguide.wrap(field(**options), "search", abstraction=abstraction, shaping=shaping)


def audited(env):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The potential is flat")
        return {each.kind: each for each in llmguide.audit(env, steps=4000, plans=0).findings}


@pytest.mark.parametrize(("abstraction", "cause"), FLAT)
def test_a_flat_potential_is_reported_once_with_its_cause(abstraction, cause):
    (message,) = warned(shaped(abstraction), shaped(abstraction))
    assert cause in message
    assert cause in audited(shaped(abstraction))["flat"].example
    assert len(warned(shaped(abstraction), steps=4000)) == 1  # Another run has its own.


def test_the_envs_of_a_vector_env_warn_once_between_them():
    venv, rng = (
        llmguide.make_vec(field, 3, planner="search", abstraction=ONE_STEP),
        np.random.default_rng(0),
    )
    venv.reset()
    with pytest.warns(UserWarning, match="flat") as caught:  # noqa: PT031
        for _ in range(300):
            venv.step(rng.integers(5, size=3))
    assert len(caught) == 1


@pytest.mark.parametrize("shaping", ["subgoals", "none", "medic"])
def test_only_the_dense_potential_is_watched(shaping):
    assert not warned(shaped(ONLY_THE_EDGE, shaping), steps=400)
    assert "flat" not in audited(shaped(ONE_STEP, shaping))


@pytest.mark.parametrize("actions", [None, [4], [2, 3, 4], [0, 2, 2, 2]])
def test_an_agent_that_wanders_or_stays_near_the_start_is_no_cause(actions):
    assert not warned(shaped(HEALTHY), actions=actions)


def test_nor_is_a_clock_in_the_observation_of_one_that_stands_still():
    assert not warned(shaped(HEALTHY, clock=1), actions=[4])


def test_nor_is_a_dead_end_that_the_abstraction_knows():
    env = shaped(HEALTHY, jams=True)
    assert not warned(env, steps=300)
    assert env.step(0)[4]["llmguide"]["potential"] == 0


def test_nor_are_useless_items_or_the_worlds_that_are_included():
    game = Game(0)
    assert not warned(llmguide.wrap(Crafting(game), game, abstraction=game.by_functions()))
    for name in ("Household", "Mario", "Minecraft"):
        assert not warned(llmguide.wrap(gym.make(f"llmguide/{name}-v0"), "search"), steps=4000)
