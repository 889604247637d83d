"""Success comes from the user, the env's flag or a true goal test, and is otherwise unknown."""

import copy
import csv
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from minigrid.core.grid import Grid
from minigrid.envs import DistShiftEnv, EmptyEnv

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromFunctions, FromModel, FromPddl, FromRollouts, abstraction_of
from llmguide.abstractions.episodes import random_actions
from llmguide.success import FROM_ABSTRACTION, FROM_FLAG

DISTORTIONS = [lambda r: r - 0.01, lambda r: r + 0.5, lambda r: -r, lambda r: 0.0]


class Ledge(gym.Env):
    """Cells 0 to 4, from 2. Both ends finish the episode and pay alike, and 4 is the goal."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def __init__(self, say=lambda cell: {}):
        self.say = say

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 2
        return self.cell, {}

    def step(self, action):
        self.cell += 2 * int(action) - 1
        return self.cell, 1.0, self.cell in (0, 4), False, self.say(self.cell)


def ledge_moves(cell):
    return {"left": cell - 1, "right": cell + 1} if 0 < cell < 4 else {}


LEDGE = FromFunctions(int, ledge_moves, lambda cell: cell == 4)
DOMAIN = "(define (domain d) (:predicates (out) (in)) (:action go :effect (in)))"


def ending(env, actions, seed=0):
    env.reset(seed=seed)
    for action in actions:
        *_, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            return info["llmguide"]["success"], info["llmguide"]["success_from"]
    raise AssertionError("The episode goes on.")


def both_ends(env):
    return ending(env, [0, 0]), ending(env, [1, 1])


@pytest.mark.parametrize(
    ("env_id", "options", "episodes", "won"),
    [
        ("FrozenLake-v1", {"desc": ["SF", "HG"]}, 40, lambda ended, r: r > 0),
        ("CliffWalking-v1", {"max_episode_steps": 300}, 12, lambda ended, r: ended),
        ("Taxi-v4", {"max_episode_steps": 900}, 10, lambda ended, r: r == 20),
        ("Blackjack-v1", {}, 300, lambda ended, r: r > 0),
        ("Blackjack-v1", {"sab": False, "natural": True}, 300, lambda ended, r: r > 0),
        ("MountainCar-v0", {"max_episode_steps": 600}, 12, lambda ended, r: ended),
        ("MountainCarContinuous-v0", {"max_episode_steps": 400}, 12, lambda ended, r: ended),
        ("Acrobot-v1", {"max_episode_steps": 500}, 6, lambda ended, r: ended),
        ("MiniGrid-LavaGapS5-v0", {}, 40, lambda ended, r: r > 0),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", {}, 60, lambda ended, r: r > 0),
        ("MiniGrid-Fetch-5x5-N2-v0", {}, 16, lambda ended, r: r > 0),
        ("MiniGrid-GoToDoor-5x5-v0", {}, 60, lambda ended, r: r > 0),
        ("BabyAI-PickupDistDebug-v0", {}, 20, lambda ended, r: r > 0),
    ],
)
def test_goal_tests_agree_with_the_bare_env_whatever_its_wrappers_pay(
    env_id, options, episodes, won
):
    rng, outcomes, bare = np.random.default_rng(0), set(), []
    for seed in range(episodes):
        distort = DISTORTIONS[seed % len(DISTORTIONS)]
        inner = gym.make(env_id, **options)
        env = llmguide.wrap(
            TransformReward(inner, lambda r, f=distort: f(bare.append(r) or r)), None
        )
        env.reset(seed=seed)
        env.action_space.seed(seed)
        held = "Car" in env_id or "Cliff" in env_id or "Acrobot" in env_id
        for action in random_actions(env.action_space, rng):
            *_, ended, truncated, info = env.step(action if held else env.action_space.sample())
            assert info["llmguide"]["success"] == won(ended, bare[-1])
            if ended or truncated:
                break
        outcomes.add(info["llmguide"]["success"])
    assert outcomes == {True, False}


class PaysToLive(DistShiftEnv):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + 0.1, *rest

    def _reward(self):
        return -1.0


def test_a_subclass_that_changes_the_reward_keeps_its_mission_through_copies():
    env = llmguide.wrap(PaysToLive(), None)
    to_the_goal = [1, 2, 2, 0, *[2] * 6, 0, 2, 2]
    for twin in (env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert ending(twin, to_the_goal) == (True, "the level's mission")
        assert ending(twin, [6] * 11 + [2, 2])[0] is False


def test_a_level_of_the_users_own_needs_a_goal_square():
    own = type("Own", EmptyEnv.__bases__, {k: v for k, v in vars(EmptyEnv).items() if "gen" in k})

    class Bare(own):
        def _gen_grid(self, width, height):
            self.grid, self.agent_pos, self.agent_dir = Grid(width, height), (1, 1), 0

    level = EmptyEnv(size=5, max_steps=5)
    level.__class__ = own
    assert ending(llmguide.wrap(level, None), [2, 2, 1, 2, 2])[0] is True
    level.__class__ = Bare
    assert ending(llmguide.wrap(level, None), [0] * 5) == (None, None)


@pytest.mark.parametrize("planner", [None, "search"])
def test_each_source_gives_way_to_the_one_before_it(planner):
    def flags(cell):
        return {"is_success": np.float32(cell == 0), "success": False, "top": [cell == 4]}

    def ends(say, **options):
        return both_ends(llmguide.wrap(Ledge(say), planner, abstraction=LEDGE, **options))

    assert ends(lambda cell: {}) == ((False, FROM_ABSTRACTION), (True, FROM_ABSTRACTION))
    assert ends(flags) == ((True, FROM_FLAG), (False, FROM_FLAG))
    assert ends(lambda cell: {"success": cell == 0}) == ((True, FROM_FLAG), (False, FROM_FLAG))
    assert ends(flags, success="top")[1] == (True, "the user's info key top")
    lost, won = ends(flags, success=lambda obs, reward, ended, info: obs == 4 * reward * ended)
    assert (lost[0], won) == (False, (True, "the user's function <lambda>"))


@pytest.mark.parametrize(
    "route",
    [
        FromPddl(DOMAIN, "(in)", lambda cell: ["in" if cell == 4 else "out"]),
        FromModel("Go in.", {"in": lambda cell: cell == 4}, "in", model="openai:never-asked"),
        abstraction_of(Ledge(), LEDGE),
        "tests.shaping.test_success:LEDGE",
    ],
)
def test_every_route_with_a_goal_tells_success_with_no_planner(route):
    assert [won for won, _ in both_ends(llmguide.wrap(Ledge(), None, abstraction=route))] == [0, 1]


def test_gymnasiums_goal_outranks_an_abstraction_and_changed_observations():
    lake = gym.make("FrozenLake-v1", desc=["SG", "HF"], is_slippery=False)
    lake = TransformObservation(lake, lambda cell: 3 - cell, lake.observation_space)
    env = llmguide.wrap(lake, None, abstraction=FromFunctions(int, lambda s: {}, lambda s: s == 1))
    assert [ending(env, [action])[0] for action in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("success", "say", "message"),
    [
        ("wno", {"won": True}, "without it. Its info has 'won'"),
        (None, {"success": 0.3}, "must be true or false"),
        (None, {"is_success": "False"}, "must be true or false"),
        (lambda obs: True, {}, r"function of \(obs, reward, terminated, info\)"),
        (lambda *step: np.ones(2), {}, "must be true or false"),
        (3, {}, "success cannot be 3"),
    ],
)
def test_what_is_no_success_test_is_refused(success, say, message):
    with pytest.raises(InputError, match=message):
        both_ends(llmguide.wrap(Ledge(lambda cell: say), None, success=success))


def test_a_run_says_that_success_is_unknown(tmp_path):
    run = llmguide.train("CartPole-v1", "a2c", 512, planner=None, out=tmp_path)
    saved = json.loads((tmp_path / "run.json").read_text())
    rows = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    assert (saved["success_from"], saved["last_100_episodes"]["success"]) == (None, None)
    assert {row["success"] for row in rows} == {""}
    assert run.evaluate(3)["success"] is None
    assert "Success is unknown" in run._repr_html_()
    with pytest.raises(InputError, match="Success is unknown"):
        run.episodes.steps_to(0.9, "success")


def test_a_flag_that_only_some_endings_set_makes_the_others_failures():
    def build():
        return TimeLimit(Ledge(lambda cell: {"is_success": True} if cell == 4 else {}), 4)

    run = llmguide.train(build, "q", 600, planner=None, n_envs=1, seed=1)
    log = run.episodes
    assert (log.success_from, set(log.successes)) == (FROM_FLAG, {True, False})
    assert run.summary()["success_from"] == FROM_FLAG


def test_the_users_test_reaches_a_grid_and_the_saved_run():
    def turned(obs, reward, terminated, info):
        return obs["direction"] == 2

    run = llmguide.train("MiniGrid-Empty-5x5-v0", "q", 2000, planner=None, success=turned, n_envs=2)
    assert (run.settings["success"], run.episodes.success_from[-6:]) == ("turned", "turned")
    wins = [won for won, r in zip(run.episodes.successes, run.episodes.returns, strict=True) if r]
    assert wins
    assert not any(wins)  # Nobody enters the goal square facing west.


def test_rollouts_aim_at_the_users_success():
    for end, step in ((0, "reach cell 1"), (4, "reach cell 3")):
        env = llmguide.wrap(
            Ledge(),
            "search",
            abstraction=FromRollouts({"cell": int}, steps=200),
            success=lambda obs, *_, end=end: obs == end,
        )
        assert env.reset(seed=0)[1]["llmguide"]["plan"][0] == step


def test_a_run_from_a_loop_is_evaluated_in_its_own_env():
    runs = [
        llmguide.train(lambda: Ledge(lambda _, f=flag: {"success": f}), "q", 32, planner=None)  # noqa: B023
        for flag in (True, False)
    ]
    assert [run.evaluate(2)["success"] for run in runs] == [1, 0]


def test_a_function_may_read_a_key_that_only_the_last_step_has():
    def by(key):
        ledge = Ledge(lambda cell: {"score": cell} if cell in (0, 4) else {})
        return llmguide.wrap(ledge, None, success=lambda obs, reward, over, info: info[key] > 3)

    assert [won for won, _ in both_ends(by("score"))] == [False, True]
    with pytest.raises(InputError, match="KeyError: 'points'"):
        both_ends(by("points"))


@pytest.mark.parametrize("end", [0, 4])
def test_rollouts_of_a_discrete_observation_aim_at_the_users_success(end):
    route = FromRollouts(["cell"], steps=200)
    env = llmguide.wrap(Ledge(), "search", abstraction=route, success=lambda obs, *_: obs == end)
    potentials = []
    for action in (0, 1):
        env.reset(seed=0)
        potentials.append(env.step(action)[-1]["llmguide"]["potential"])
    assert (potentials[1] > potentials[0]) == (end == 4)
