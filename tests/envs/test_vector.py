"""SB3's `VecEnv` contract on both paths, and the level pool."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from minigrid.envs import DoorKeyEnv, EmptyEnv
from minigrid.wrappers import NoDeath
from stable_baselines3.common.vec_env import SubprocVecEnv

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.envs.grid.vector import GridVecEnv
from tests.support.levels import DOORKEY, Fixed

LOCAL = "BabyAI-GoToLocal-v0"
BOTH = pytest.mark.parametrize("compiled", [True, False])


def vec(name=LOCAL, n_envs=4, **options):
    return llmguide.make_vec(name, n_envs, **{"planner": "search", "seed": 0, **options})


def trace(venv, steps=150):
    rng = np.random.default_rng(0)
    return [venv.reset(), *(venv.step(rng.integers(0, 7, venv.num_envs))[0] for _ in range(steps))]


@BOTH
def test_a_time_out_gives_the_final_observation_and_the_flag(compiled):
    venv = vec("MiniGrid-Empty-Random-5x5-v0", 3, compiled=compiled)
    first = venv.reset()
    for _ in range(100):
        obs, rewards, dones, infos = venv.step(np.full(3, 6))
    assert (obs.dtype, rewards.dtype, dones.dtype, type(infos)) == ("f4", "f4", bool, list)
    assert dones.all()
    assert not np.array_equal(obs, first)
    venv.step(np.zeros(3, int))
    for start, info in zip(first, infos, strict=True):
        assert info["TimeLimit.truncated"]
        assert np.array_equal(info["terminal_observation"], start)
        assert (info["episode"]["r"], info["episode"]["l"]) == (0, 100)
        assert info["llmguide"]["potential"] > 0


@BOTH
def test_a_seed_repeats_and_nearby_seeds_share_no_level(compiled):
    venv = vec(slip=0.3, compiled=compiled)
    once = trace(venv)
    venv.seed(0)
    assert np.array_equal(once, trace(venv))
    views = [
        {row.tobytes() for row in vec(n_envs=8, seed=seed, view="full", compiled=compiled).reset()}
        for seed in range(3)
    ]
    assert len(set.union(*views)) == 24


@pytest.mark.parametrize("shaping", ["dense", "medic", "none"])
def test_envs_in_one_batch_match_minigrid_each(shaping):
    options = {"shaping": shaping, "subgoal_obs": shaping == "none"}
    venv, rng = vec(n_envs=5, levels=12, compiled=True, **options), np.random.default_rng(0)
    twins = [llmguide.make(LOCAL, planner="search", **options) for _ in range(5)]
    obs, dones, shaped = venv.reset(), np.ones(5, bool), False
    for _ in range(300):
        for env in np.flatnonzero(dones):
            assert np.array_equal(obs[env], twins[env].reset(seed=venv.level_seeds[env])[0])
        actions = rng.integers(0, 7, 5)
        obs, rewards, dones, infos = venv.step(actions)
        expected = [twin.step(action) for twin, action in zip(twins, actions, strict=True)]
        assert np.array_equal(rewards, np.float32([step[1] for step in expected]))
        assert [info["llmguide"] for info in infos] == [step[4]["llmguide"] for step in expected]
        shaped |= any(info["llmguide"]["shaping"] for info in infos)
    assert shaped == (shaping != "none")


def test_the_pool_has_its_size_and_leaves_small_seeds_for_evaluation():
    venv, seen = vec(levels=10), set()
    for _ in range(20):
        venv.reset()
        seen.update(venv.level_seeds)
    assert venv.levels == len(seen) == 10
    assert min(seen) >= 2**32
    assert (venv.planning.episodes, venv.planning.sources) == (80, {"search": 10})


def test_arrays_and_lazy_infos_agree_with_step():
    eager, lazy, rng = vec(slip=0.2), vec(slip=0.2), np.random.default_rng(0)
    eager.reset(), lazy.reset()
    kept = []
    for _ in range(100):
        actions = rng.integers(0, 3, 4)
        (*expected, expected_infos), (*arrays, infos) = (
            eager.step(actions),
            lazy.step_arrays(actions),
        )
        assert all(map(np.array_equal, expected, arrays))
        kept.append((expected_infos, infos))
    for expected_infos, infos in kept:
        assert [info["llmguide"] for info in expected_infos[1:]] == [
            i["llmguide"] for i in infos[1:]
        ]


@BOTH
def test_slip_redraws_at_its_rate_from_six_actions(compiled):
    venv = vec("MiniGrid-Empty-16x16-v0", slip=0.3, compiled=compiled, planner=None)
    venv.reset()
    taken = [info["executed_action"] for _ in range(500) for info in venv.step([6] * 4)[3]]
    assert np.bincount(taken) / 2000 == pytest.approx([0.05] * 6 + [0.7], abs=0.025)


def test_slip_leaves_the_levels_alone():
    plain, slipping = gym.make(DOORKEY), llmguide.Slip(gym.make(DOORKEY), 1.0)
    for env in (plain, slipping):
        env.reset(seed=3), env.step(0), env.reset()
    assert plain.unwrapped.grid == slipping.unwrapped.grid


class Mirrored(DoorKeyEnv):
    def step(self, action):
        return super().step({0: 1, 1: 0}.get(int(action), action))


def patched():
    env = EmptyEnv()
    env._reward = lambda: 5.0
    return env


@pytest.mark.parametrize(
    "source",
    [
        Mirrored,
        patched,
        lambda: NoDeath(gym.make("MiniGrid-LavaGapS5-v0"), ("lava",)),
        partial(gym.make, DOORKEY, max_episode_steps=5),
    ],
)
def test_changed_levels_take_the_plain_path(source):
    venv, own = vec(source, 1), llmguide.make(source, planner=None)
    assert not isinstance(venv, GridVecEnv)
    own.reset(seed=venv.seed(0)[0])
    venv.reset()
    assert np.array_equal(venv.step([0])[0][0], own.step(0)[0])
    with pytest.raises(InputError, match="cannot be compiled"):
        vec(source, compiled=True)


def test_a_patched_class_takes_the_plain_path(monkeypatch):
    monkeypatch.setattr(DoorKeyEnv, "_reward", lambda self: 5.0)
    assert not isinstance(vec(DOORKEY), GridVecEnv)


def test_a_stock_level_with_other_arguments_is_compiled_as_it_is():
    source = partial(gym.make, DOORKEY, agent_view_size=5, max_steps=40)
    venv, own = vec(source, 1, compiled=True), llmguide.make(source, planner="search")
    assert np.array_equal(venv.reset()[0], own.reset(seed=venv.level_seeds[0])[0])
    assert [venv.step([6])[2][0] for _ in range(40)] == [False] * 39 + [True]


def test_an_unmodelled_level_still_trains_unshaped():
    assert vec("MiniGrid-MemoryS7-v0", planner=None).reset().shape[0] == 4
    with pytest.raises(InputError, match="no abstraction for MiniGrid-MemoryS7-v0"):
        vec("MiniGrid-MemoryS7-v0")


@BOTH
def test_episodes_with_no_plan(compiled):
    wrong = Fixed("go to the goal")
    with pytest.raises(NoPlanError):
        vec(DOORKEY, planner=wrong, compiled=compiled).reset()
    venv = vec(DOORKEY, planner=wrong, compiled=compiled, max_unplanned=1.0, levels=2)
    with pytest.warns(UserWarning, match="unshaped"):
        venv.reset()
    assert not venv.step([0] * 4)[1].any()
    assert (venv.planning.episodes, venv.planning.unplanned) == (4, 4)


def test_subprocess_workers():
    build = partial(llmguide.make, LOCAL, planner="search", slip=0.1)
    venv, own = SubprocVecEnv([build], start_method="spawn"), build()
    venv.seed(5)
    assert np.array_equal(venv.reset()[0], own.reset(seed=5)[0])
    assert venv.step([2])[1][0] == pytest.approx(own.step(2)[1])
    venv.close()


def test_the_compiled_env_pickles():
    venv = vec(slip=0.1, levels=50)
    trace(venv, 20)
    assert np.array_equal(trace(pickle.loads(pickle.dumps(venv))), trace(venv))


def test_misuse_of_the_compiled_env():
    venv = vec()
    with pytest.raises(InputError, match="reset"):
        venv.step([0] * 4)
    venv.reset()
    for actions in ([0, 0, 0, 7], [0, -1, 0, 0], [0], [0.5] * 4):
        with pytest.raises(InputError, match="whole actions from 0 to 6"):
            venv.step(actions)
    with pytest.raises(InputError, match="compiled=False"):
        venv.env_method("render")
    assert not venv.has_attr("mission")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "BabyAI-GotoLocl-v0"}, "Did you mean 'BabyAI-GoToLocal-v0'"),
        ({"name": "BabyAI-Unlock-v0"}, "Did you mean 'BabyAI-Unlock-v1'"),
        ({"name": gym.make(DOORKEY)}, "llmguide.wrap"),
        ({"slip": 10}, "slip must be"),
        ({"n_envs": 0}, "n_envs must be"),
        ({"seed": -1}, "seed must be"),
        ({"frame": 2}, "Did you mean 'frames'"),
        ({"planner": None, "subgoal_obs": True}, "needs a planner"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        vec(**options)
