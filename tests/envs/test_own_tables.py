"""Transition tables that change, and that lie under wrappers."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import (
    FlattenObservation,
    FrameStackObservation,
    StickyAction,
    TransformAction,
    TransformObservation,
)

import llmguide
from llmguide import InputError
from llmguide.critics import replay
from llmguide.wrappers import bare_actions
from tests.support.corridor import Corridor


def lake(*rows):
    return gym.make("FrozenLake-v1", desc=rows or None, is_slippery=False)


def plan(env):
    return env.reset(seed=0)[1]["llmguide"]["plan"]


def guided(env):
    return llmguide.wrap(env, "search")


def trace(env, actions):
    return plan(env), [env.step(action)[1] for action in actions]


def test_a_replaced_table_gives_what_a_fresh_env_gives():
    """The first moves are alike, and the old plan is still valid, but it is no longer the best."""
    long, short = ("SFHG", "HFFF"), ("SFFG", "HFFF")
    env = guided(lake(*long))
    for rows in (long, short, long):
        env.unwrapped.P = lake(*rows).unwrapped.P
        assert trace(env, [2, 1]) == trace(guided(lake(*rows)), [2, 1])
        assert len(plan(env)) == (5 if rows is long else 3)


@pytest.mark.parametrize("outcome", [tuple, list, np.array])
def test_a_table_that_is_edited_in_place_is_followed_and_so_are_its_rewards(outcome):
    env = guided(bare := Corridor(outcome=outcome))
    assert len(plan(env)) == 4
    bare.P[1][0][0] = outcome([1.0, 4, 0.0, False])
    assert plan(env) == ("take action 0", "take action 1")
    if outcome is not tuple:
        before = env.reset()[1]["llmguide"]["potential"]
        bare.P[4][1][0][2] = 3.0
        assert env.reset()[1]["llmguide"]["potential"] == pytest.approx(3 * before)


class Moving(Corridor):
    def __init__(self):
        super().__init__()
        self.P = {}

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.end = int(self.np_random.integers(2, 6))
        self.P = Corridor(self.end).P
        return result


def test_each_env_of_a_run_follows_a_table_that_its_reset_makes():
    venv, lengths = llmguide.make_vec(Moving, 3, planner="search", seed=0), set()
    for _ in range(5):
        venv.reset()
        for env, info in zip(venv.envs, venv.reset_infos, strict=True):
            assert len(info["llmguide"]["plan"]) == env.unwrapped.end - 1
            lengths.add(env.unwrapped.end)
    assert len(lengths) > 2


class Mirrored(gym.Wrapper):
    """Nothing about it says that it changes observations, and it reaches into the bare env."""

    def reset(self, **arguments):
        return 5 - self.env.reset(**arguments)[0], {}

    def step(self, action):
        _, *rest = self.env.step(action)
        return 5 - self.env.cell, *rest


@pytest.mark.parametrize(
    "wrapper",
    [
        Mirrored,
        FlattenObservation,
        lambda env: FrameStackObservation(env, 3),
        lambda env: TransformObservation(env, lambda cell: cell + 20, Discrete(6, start=20)),
    ],
)
def test_an_observation_wrapper_changes_neither_plan_nor_shaping(wrapper):
    actions, env = [1, 0, 1, 1, 1, 1], guided(wrapper(Corridor()))
    expected = trace(guided(Corridor()), actions)
    assert trace(env, actions) == trace(copy.deepcopy(env), actions) == expected
    made = llmguide.make(lambda: wrapper(Corridor()), planner="search")
    assert trace(made, actions) == expected


@pytest.mark.parametrize("name", ["Taxi-v4", "llmguide/Mario-v0"])
def test_so_it_is_for_envs_that_come_ready(name):
    actions = [3, 1, 3, 0, 2]
    assert trace(guided(FlattenObservation(gym.make(name))), actions) == trace(
        guided(gym.make(name)), actions
    )


def test_a_wrapper_may_move_the_start():
    class Late(gym.Wrapper):
        def reset(self, **arguments):
            self.env.reset(**arguments)
            self.env.cell = 3
            return 3, {}

    env = guided(Late(Corridor()))
    assert (len(plan(env)), env.step(1)[0]) == (2, 4)


def test_observations_that_are_no_states_of_the_table_are_refused():
    class Shifted(Corridor):
        observation_space = Discrete(6, start=1)

        def reset(self, *, seed=None, options=None):
            return super().reset()[0] + 1, {}

    with pytest.raises(InputError, match=r"start at 1.* `s`"):
        plan(guided(Shifted()))
    Shifted.s = property(lambda self: self.cell)
    assert len(plan(guided(Shifted()))) == 4


@pytest.mark.parametrize(
    ("mapping", "space"),
    [({0: 3, 1: 2, 2: 1, 3: 0}, Discrete(4)), ({-1: 2, 0: 1}, Discrete(2, start=-1))],
)
def test_a_plan_is_in_the_actions_that_the_agent_has(mapping, space):
    env = guided(TransformAction(lake(), mapping.get, space))
    plan(env)
    actions = env.problem.refine(env.last_plan.plan)
    assert replay(env, actions) == 1
    assert [env.step(action)[4]["llmguide"]["task_reward"] for action in actions] == [0] * 5 + [1]
    assert llmguide.audit(env, steps=300, plans=1).ok


def test_a_plan_does_without_an_action_that_is_left_out():
    bare = Corridor()
    bare.P[1][0] = [(1.0, 4, 0.0, False)]
    assert plan(guided(TransformAction(bare, lambda _: 1, Discrete(1)))) == ("take action 1",) * 4
    with pytest.raises(InputError, match="wrapper leaves out every action that reaches the goal"):
        guided(TransformAction(bare, lambda _: 0, Discrete(1)))


def test_noise_is_not_taken_for_a_mapping_and_draws_nothing():
    env = StickyAction(lake(), 0.9)
    env.reset(seed=0)
    env.step(1)
    state = env.np_random.bit_generator.state
    assert bare_actions(env) == {0: 0, 1: 1, 2: 2, 3: 3}
    assert (env.np_random.bit_generator.state, env.last_action) == (state, 1)


def test_repeated_actions_are_shaped_by_where_they_lead():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    single, double = guided(Corridor()), guided(Twice(Corridor()))
    assert plan(single) == plan(double)
    single.step(1)
    assert double.step(1)[4]["llmguide"]["potential"] == single.step(1)[4]["llmguide"]["potential"]


def test_a_table_may_count_from_0_where_its_actions_do_not():
    class Signed(Corridor):
        action_space = Discrete(2, start=-1)

    assert plan(guided(Signed())) == ("take action 0",) * 4


def test_a_nan_in_a_table_is_refused():
    bare = Corridor()
    bare.P[2][0] = [(1.0, 1, np.nan, False)]
    with pytest.raises(InputError, match="reward or a chance that is NaN"):
        guided(bare)


def test_a_copy_follows_its_own_table():
    env = guided(Mirrored(Corridor()))
    plan(env)
    twin = pickle.loads(pickle.dumps(env))
    twin.unwrapped.P = Corridor(3).P
    assert (len(plan(twin)), len(plan(env))) == (2, 4)
