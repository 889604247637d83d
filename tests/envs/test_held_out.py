"""Training skips the layouts of the evaluation's seeds, and says so only where it does."""

import gymnasium as gym
import numpy as np
import pytest
from minigrid.envs import DoorKeyEnv

import llmguide
from llmguide.envs.crafter.worlds import world_seed
from llmguide.envs.seeds import training_seeds
from llmguide.families.crafter import CrafterFamily

LEVEL = "MiniGrid-DoorKey-6x6-v0"


def starts(venv, count):
    return [obs.tobytes() for _ in range(count // venv.num_envs) for obs in venv.reset()]


@pytest.mark.parametrize("compiled", [True, False])
def test_training_meets_no_evaluation_layout_unless_told_to(compiled):
    options = {"planner": None, "view": "full"}
    env = llmguide.make(LEVEL, **options)
    evaluation = {env.reset(seed=seed)[0].tobytes() for seed in range(100)}
    venvs = [
        llmguide.make_vec(LEVEL, 8, seed=3, compiled=compiled, **options, **more)
        for more in ({}, {"held_out": 0})
    ]
    skipping, plain = (set(starts(venv, 400)) for venv in venvs)
    assert [venv.held_out for venv in venvs] == [100, 0]
    assert (len(skipping & evaluation), len(skipping) > 200) == (0, True)
    assert len(plain & evaluation) > 20


def test_a_level_seed_gives_the_level_in_play_after_a_skip():
    venv = llmguide.make_vec(LEVEL, 64, planner=None, view="full", seed=0)
    env, obs = llmguide.make(LEVEL, planner=None, view="full"), venv.reset()
    assert venv.level_seeds != training_seeds(0, 64).tolist()
    assert np.array_equal(obs, [env.reset(seed=seed)[0] for seed in venv.level_seeds])


class IgnoresItsSeed(DoorKeyEnv):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=None if self._np_random else 0)


@pytest.mark.parametrize(
    ("source", "options", "held_out"),
    [
        ("MiniGrid-DoorKey-8x8-v0", {"held_out": 300}, 300),
        ("BabyAI-GoToLocal-v0", {"held_out": 5}, 100),
        (lambda: gym.wrappers.TimeLimit(gym.make(LEVEL), 9), {}, 100),
        ("MiniGrid-DoorKey-5x5-v0", {}, 0),
        ("MiniGrid-LavaCrossingS9N1-v0", {}, 0),
        ("MiniGrid-Empty-8x8-v0", {}, 0),
        (IgnoresItsSeed, {}, 0),
        ("Taxi-v4", {}, 0),
    ],
)
def test_a_run_records_how_many_seeds_are_held_out(source, options, held_out):
    run = llmguide.train(source, "q", 1, planner=None, n_envs=1, **options)
    assert run.settings["held_out"] == held_out


@pytest.mark.parametrize("compiled", [True, False])
def test_crafter_skips_a_held_out_world(compiled, monkeypatch):
    def first(**options):
        return llmguide.make_vec(
            "llmguide/CrafterSymbolic-v0", 1, planner=None, seed=0, compiled=compiled, **options
        )

    venv = first(held_out=0)
    worlds = starts(venv, 2)
    drawn = world_seed(int(training_seeds(0, 1)[0]), 1)
    monkeypatch.setattr(CrafterFamily, "spare_layouts", lambda *_: {drawn})
    assert starts(first(), 1) == worlds[1:] != worlds[:1]
