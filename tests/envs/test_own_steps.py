"""Auto-resets, the types of actions, rewards that are no numbers, and copies of a wrapped env."""

import copy
import enum
import pickle
from functools import partial
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import Autoreset, TransformReward

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromFunctions, FromModel, FromRollouts
from llmguide.abstractions.episodes import random_actions
from llmguide.roles import Judge
from tests.support.corridor import Corridor
from tests.support.fakes import Liking, Scripted
from tests.support.levels import DOORKEY

SHORT = {
    "table": partial(gym.make, "Taxi-v4", max_episode_steps=3),
    "grid": partial(gym.make, DOORKEY, max_episode_steps=3),
}
SWITCH = {
    "domain": "(define (domain d) (:predicates (a) (b)) (:action one :effect (a))"
    " (:action two :precondition (a) :effect (b)))",
    "problem": "(define (problem p) (:domain d) (:init) (:goal (b)))",
}


def played(env, actions):
    steps = [env.step(action) for action in actions]
    return [(pickle.dumps(obs), *flags, info["llmguide"]) for obs, *flags, info in steps]


@pytest.mark.parametrize("planner", ["search", None])
@pytest.mark.parametrize("kind", SHORT)
def test_an_autoreset_inside_does_what_one_outside_does(kind, planner):
    options = {"planner": planner, "slip": 0.2, "frames": 2 if kind == "grid" else 1}
    inside = llmguide.make(lambda: Autoreset(SHORT[kind]()), **options)
    outside = Autoreset(llmguide.make(SHORT[kind], **options))
    inside.reset(seed=0), outside.reset(seed=0)
    steps = played(inside, [1, 2, 0] * 4)
    assert steps == played(outside, [1, 2, 0] * 4)
    assert [step[3] for step in steps] == [False, False, True, False] * 3


def test_a_role_pays_nothing_for_an_autoreset():
    role = Judge("Walk.", model=Liking("Yes"), caption=lambda obs, info: f"You are at {obs}.")
    inside, outside = role.wrap(Autoreset(Corridor(2))), Autoreset(role.wrap(Corridor(2)))
    inside.reset(), outside.reset()
    assert played(inside, [1] * 4) == played(outside, [1] * 4)


class Restarting(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return (
            self.env.reset()[0] if terminated or truncated else obs,
            reward,
            terminated,
            truncated,
            info,
        )


def test_an_env_that_restarts_in_a_way_of_its_own_is_refused_if_it_is_planned():
    env = llmguide.wrap(Restarting(Corridor(2)), "search")
    for _ in range(2):
        env.reset()
        assert env.step(1)[2]
    with pytest.raises(InputError, match=r"Restarting restarts by itself.*Autoreset"):
        env.step(0)
    env = llmguide.wrap(Restarting(SHORT["grid"]()), "search")
    env.reset(seed=0)
    with pytest.raises(InputError, match="began a new level inside a step"):
        played(env, [0] * 3)
    env = llmguide.wrap(Restarting(SHORT["table"]()), None)
    env.reset(seed=0)
    assert [step[-1]["task_return"] for step in played(env, [0] * 5)] == [-1, -2, -3, -1, -2]


class Move(enum.IntEnum):
    ONE = 1


@pytest.mark.parametrize(
    ("source", "shaping"),
    [
        ("Taxi-v4", "dense"),
        ("Taxi-v4", "medic"),
        (DOORKEY, "medic"),
        ("llmguide/Mario-v0", "dense"),
        ("llmguide/CrafterSymbolic-v0", "dense"),
        (partial(gym.make, "llmguide/PDDL-v0", **SWITCH), "dense"),
    ],
)
def test_an_action_means_the_same_in_any_type(source, shaping):
    env, results = llmguide.make(source, planner="search", shaping=shaping, slip=1e-9), []
    arrays = [np.array(1), np.array([1], np.int32), torch.tensor(1), torch.tensor([[1]])]
    for action in [1, np.uint8(1), Move.ONE, True, *arrays]:
        env.reset(seed=0)
        results.append(played(env, [action]))
    assert all(each == results[0] for each in results)


def test_an_action_that_only_the_env_understands_reaches_it_as_it_is():
    class Named(Corridor):
        def step(self, action):
            return super().step({"right": 1, way.RIGHT: 1}[action])

    way = enum.Enum("Way", {"RIGHT": "r"})
    env = llmguide.make(Named, planner="search", slip=1e-9)
    env.reset(seed=0)
    assert [env.step(each)[0].argmax() for each in ("right", way.RIGHT)] == [2, 3]


@pytest.mark.parametrize("reward", [np.nan, -np.inf, 1e39, None, np.zeros(2)])
def test_a_reward_that_is_not_one_finite_number_is_refused(reward):
    env = llmguide.wrap(TransformReward(Corridor(), lambda _: reward), None)
    env.reset()
    with pytest.raises(InputError, match="a reward must be one finite number"):
        env.step(0)


def test_a_reward_may_be_an_array_of_one():
    env = llmguide.wrap(TransformReward(Corridor(), lambda _: np.array([2.5])), None)
    env.reset()
    assert env.step(0)[1] == 2.5


def moves(cell):
    return {"right": cell + 1, "left": max(cell - 1, 0)}


def is_end(cell):
    return cell == 5


def drafted():
    model = Scripted("finish | needs: not end | makes: end")
    return FromModel("Walk.", {"end": is_end}, "end", model=model, steps=100)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("Taxi-v4", dict),
        ("FrozenLake-v1", lambda: {"shaping": "medic"}),
        ("CliffWalking-v1", dict),
        (DOORKEY, lambda: {"shaping": "medic"}),
        ("BabyAI-GoToSeqS5R2-v0", lambda: {"subgoal_obs": True}),
        ("llmguide/Mario-v0", dict),
        ("llmguide/CrafterSymbolic-v0", lambda: {"goal": "place_table"}),
        (partial(gym.make, "llmguide/PDDL-v0", **SWITCH), dict),
        ("BabyAI-GoToRedBall-v0", lambda: {"planner": Liking("go")}),
        (Corridor, lambda: {"abstraction": FromFunctions(int, moves, is_end)}),
        (Corridor, lambda: {"abstraction": FromRollouts({"cell": float}, steps=100)}),
        (Corridor, lambda: {"abstraction": drafted()}),
    ],
)
def test_a_copy_plays_on_as_the_original_does(source, options):
    def play(env):
        actions = random_actions(env.action_space, np.random.default_rng(0))
        return played(Autoreset(env), list(islice(actions, 8)))

    def copies():
        return copy.deepcopy(env), pickle.loads(pickle.dumps(env))

    env = llmguide.make(source, **{"planner": "search", "slip": 0.1} | options())
    early = copies()
    for each in (env, *early):
        each.reset(seed=3)
    twins = [*early, *copies()]
    expected = play(env)
    assert all(play(twin) == expected for twin in twins)


@pytest.mark.parametrize("name", ["llmguide/Maze-v0", "llmguide/TextNav-v0"])
def test_so_does_a_copy_of_a_text_task(name):
    env = llmguide.wrap(gym.make(name), "search")
    steps = env.reset(seed=0)[1]["llmguide"]["plan"]
    assert played(pickle.loads(pickle.dumps(env)), steps) == played(env, steps)


def test_a_pickle_keeps_a_models_plans_and_leaves_out_its_key(mock_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdef")
    mock_server.script("\n".join(["take action 1"] * 4))
    env = llmguide.wrap(Corridor(), llmguide.make_planner("openai:m", strategy="repair"))
    assert env.reset()[1]["llmguide"]["source"] == "model"
    pickled = pickle.dumps(env)
    assert key.encode() not in pickled
    twin = pickle.loads(pickled)
    assert twin.reset()[1]["llmguide"]["source"] == "library"
    twin.unwrapped.P[0][0] = twin.unwrapped.P[0][1]
    assert twin.reset()[1]["llmguide"]["source"] == "cache"
