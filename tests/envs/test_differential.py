"""The compiled env against minigrid under `make`, step for step."""

import numpy as np
import pytest

import llmguide
from llmguide.envs.grid.vector import GridVecEnv
from tests.support.levels import BABYAI, DOORKEY, MINIGRID, MixedPlayer

pytestmark = pytest.mark.filterwarnings("ignore:An episode has no plan")


def compare(name, *, rounds, random_steps, slip=0.0, **options):
    """Returns how the episodes ended. One that outlasts `random_steps` is abandoned."""
    planner = llmguide.make_planner("search", max_nodes=50)
    options = {"planner": planner, "max_unplanned": 1.0, **options}
    venv = llmguide.make_vec(name, 1, seed=7, slip=slip, **options)
    assert isinstance(venv, GridVecEnv)
    plain = llmguide.make(name, **options)
    player, endings = MixedPlayer(0), []
    obs = venv.reset()
    for _ in range(rounds):
        expected, reset_info = plain.reset(seed=venv.level_seeds[0])
        assert np.array_equal(obs[0], expected)
        assert venv.reset_infos[0] == reset_info
        player.begin(plain.unwrapped)
        for _ in range(len(player.script) + random_steps):
            action = player.act()
            obs, rewards, dones, (info,) = venv.step(np.array([action]))
            action = info.get("executed_action", action)
            expected, reward, terminated, truncated, expected_info = plain.step(action)
            assert np.array_equal(info.get("terminal_observation", obs[0]), expected)
            assert rewards[0] == np.float32(reward)
            assert info["llmguide"] == expected_info["llmguide"]
            assert dones[0] == (terminated or truncated)
            assert info["TimeLimit.truncated"] == (truncated and not terminated)
            if dones[0]:
                assert info["episode"]["l"] == expected_info["episode"]["l"]
                assert round(info["episode"]["r"], 6) == expected_info["episode"]["r"]
                won = info["llmguide"]["task_reward"] > 0
                endings.append("success" if won else "failure" if terminated else "time")
                break
        else:
            obs = venv.reset()
    return endings


@pytest.mark.parametrize("name", BABYAI + MINIGRID)
def test_every_id(name):
    assert "success" in compare(name, rounds=6, random_steps=120)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("BabyAI-GoToLocalS6N4-v0", "time"),
        ("BabyAI-PutNextLocalS5N3-v0", "time"),
        ("BabyAI-MiniBossLevel-v0", "time"),
        ("BabyAI-PickupDistDebug-v0", "failure"),
        ("BabyAI-OpenDoorsOrderN4Debug-v1", "failure"),
        ("BabyAI-OpenRedBlueDoorsDebug-v0", "failure"),
        ("MiniGrid-LavaGapS5-v0", "failure"),
        ("MiniGrid-Fetch-5x5-N2-v0", "failure"),
        ("MiniGrid-GoToObject-6x6-N2-v1", "failure"),
        ("MiniGrid-PutNear-6x6-N2-v1", "failure"),
        ("MiniGrid-RedBlueDoors-6x6-v0", "failure"),
    ],
)
def test_failures_and_time_outs_under_slip(name, ending):
    assert ending in compare(name, rounds=30, random_steps=1000, slip=0.3)


@pytest.mark.parametrize("name", [DOORKEY, "BabyAI-MiniBossLevel-v0"])
@pytest.mark.parametrize(
    "options",
    [
        {"view": "full"},
        {"frames": 3},
        {"subgoal_obs": True, "frames": 2},
        {"shaping": "subgoals", "gamma": 0.9},
        {"planner": None},
    ],
    ids=str,
)
def test_every_option(name, options):
    assert "success" in compare(name, rounds=6, random_steps=100, **options)
