import copy
import json
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from minigrid.wrappers import ImgObsWrapper

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.core import CheckedPlan, PlanResult
from llmguide.models import DEFAULT_MODEL
from tests.support.fakes import Scripted
from tests.support.levels import DOORKEY, Fixed, grounded, search_actions, unsolvable


def shaped():
    return ImgObsWrapper(llmguide.wrap(gym.make(DOORKEY), "search"))


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(
    "build",
    [
        lambda: llmguide.wrap(gym.make("BabyAI-GoToLocal-v0"), "search"),
        lambda: llmguide.wrap(llmguide.Slip(gym.make(DOORKEY), 0.5), "search", subgoal_obs=True),
        lambda: llmguide.make("BabyAI-UnlockPickup-v0", planner="search", slip=0.1, frames=2),
    ],
)
def test_check_env(build, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = build()
    check_env(env)
    assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())).spec == env.spec


def test_only_the_reward_and_the_info_change():
    plain, env = gym.make("BabyAI-MiniBossLevel-v0"), gym.make("BabyAI-MiniBossLevel-v0")
    env = llmguide.wrap(env, "search")
    assert data_equivalence(plain.reset(seed=1)[0], env.reset(seed=1)[0])
    for action in search_actions(grounded("BabyAI-MiniBossLevel-v0", 1)[1]):
        (expected, reward, *flags, _), (obs, _, *same, info) = plain.step(action), env.step(action)
        assert data_equivalence(obs, expected)
        assert (info["llmguide"]["task_reward"], flags) == (reward, same)
        assert json.loads(json.dumps(info)) == info
    assert info["llmguide"]["task_return"] == reward > 0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("planner", ["search", DEFAULT_MODEL])
def test_a_copy_carries_on_alike(clone, planner):
    env = llmguide.make(DOORKEY, planner=planner, slip=0.2)
    env.reset(seed=0)
    actions = search_actions(grounded(DOORKEY)[1])
    for action in actions[:5]:
        env.step(action)
    twin = clone(env)
    for action in actions[5:-1]:
        assert data_equivalence(env.step(action), twin.step(action), exact=True)
    assert data_equivalence(env.reset(), twin.reset(), exact=True)


def test_gymnasiums_vector_envs():
    traces = []
    for venv in (
        gym.vector.SyncVectorEnv([shaped] * 2),
        gym.vector.AsyncVectorEnv([shaped] * 2, context="fork"),
    ):
        venv.reset(seed=[0, 1])
        actions = [*search_actions(grounded(DOORKEY)[1]), 0, 0]
        traces.append([venv.step([action, 0])[1] for action in actions])
        venv.close()
    assert np.array_equal(*traces)
    assert traces[0][-3][0] > 0
    assert traces[0][-2][0] == 0, "the step that resets pays nothing"


def test_a_level_with_no_plan():
    with pytest.raises(NoPlanError, match=r"no sequence of steps.*max_unplanned"):
        llmguide.wrap(unsolvable(), "search").reset()
    env = llmguide.wrap(unsolvable(), "search", max_unplanned=0.25)
    with pytest.warns(UserWarning, match="run unshaped") as caught:
        sources = [env.reset()[1]["llmguide"]["source"] for _ in range(10)]
    assert (len(caught), sources, env.step(0)[1]) == (1, [None] * 10, 0)
    assert (env.planning.episodes, env.planning.unplanned) == (10, 10)
    with pytest.raises(NoPlanError, match="11 of 11 episodes"):
        env.reset()


def test_an_endless_plan_counts_as_none():
    planner = llmguide.make_planner(Scripted("go to the goal\n" * 59), strategy="unchecked")
    with pytest.raises(NoPlanError, match="over 58 sub-goals"):
        llmguide.wrap(gym.make(DOORKEY), planner).reset()


def test_a_users_planner_cannot_skip_the_critic():
    class Forger:
        def plan(self, problem):
            return PlanResult(CheckedPlan(("go to the goal",), fingerprint=problem.fingerprint), "")

    for planner in (Fixed("go to the goal"), Forger()):
        with pytest.raises(NoPlanError, match="behind the yellow door"):
            llmguide.wrap(gym.make(DOORKEY), planner).reset(seed=0)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (lambda: gym.make("CartPole-v1"), {}, "no abstraction for CartPole-v1"),
        (lambda: DOORKEY, {}, "llmguide.make"),
        (shaped, {}, "shaped already"),
        (unsolvable, {"gamma": 99}, "gamma must be"),
        (unsolvable, {"gamma": float("nan")}, "gamma must be"),
        (unsolvable, {"shaping": "dens"}, "Did you mean 'dense'"),
        (unsolvable, {"goal": "wood"}, "own goal"),
        (unsolvable, {"planner": 3}, "A planner is"),
        (unsolvable, {"planner": None, "subgoal_obs": True}, "needs a planner"),
    ],
)
def test_bad_input(env, options, message):
    with pytest.raises(InputError, match=message):
        llmguide.wrap(env(), **{"planner": "search", **options})


def test_planning_and_shaping_import_no_torch():
    code = (
        "import sys, llmguide, gymnasium, minigrid;"
        f"llmguide.wrap(gymnasium.make('{DOORKEY}'), 'search').reset();"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
