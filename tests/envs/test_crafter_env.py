import hashlib
import os
import subprocess
import sys

import crafter
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import llmguide
from llmguide import InputError
from llmguide.envs.crafter.vector import CrafterVecEnv
from llmguide.envs.crafter.worlds import daylight
from tests.support.crafter import Reference, eventful_action, guided, walk

PIXELS, SYMBOLS = "llmguide/Crafter-v0", "llmguide/CrafterSymbolic-v0"


def test_pixels_rewards_and_counts_are_the_packages_own():
    earned, darkest = set(), 1
    for seed in range(4):
        ours, theirs = gym.make(PIXELS), Reference(seed=seed)
        assert np.array_equal(ours.reset(seed=seed)[0], theirs.reset())
        for action, *_ in walk(guided(shaping="map"), seed):
            obs, reward, terminated, _, info = ours.step(action)
            picture, paid, done, known = theirs.step(action)
            assert np.array_equal(obs, picture)
            assert (reward, terminated) == (paid, done)
            assert all(info[key] == known[key] for key in ("inventory", "achievements"))
            darkest = min(darkest, theirs._world.daylight)
        earned |= {name for name, count in info["achievements"].items() if count}
    assert len(earned) >= 19
    assert darkest < 0.1


def test_worlds_are_those_of_the_unchanged_package():
    ours, theirs = gym.make(PIXELS), crafter.Env(seed=11)
    for seed in (11, None, None):
        assert np.array_equal(ours.reset(seed=seed)[0], theirs.reset())
        worlds = ours.unwrapped.game._world, theirs._world
        assert np.array_equal(*(world._mat_map for world in worlds))
        assert np.array_equal(*(world._obj_map for world in worlds))
        assert worlds[0].random.uniform() == worlds[1].random.uniform()


def trace_digest(rendering):
    env, digest, dark = gym.make(PIXELS, render_mode="rgb_array"), hashlib.sha256(), 0
    env.reset(seed=1)
    for steps, (action, *_) in enumerate(walk(guided(), 1)):
        obs, reward, *_ = env.step(action)
        digest.update(obs.tobytes() + repr(reward).encode())
        if rendering and steps % 20 == 0:
            assert env.render().shape == (504, 504, 3)
        dark += env.unwrapped.game._world.daylight < 0.5
    assert dark > 20
    return digest.hexdigest()


def test_a_seed_replays_at_night_in_another_process_that_renders():
    code = "from tests.envs.test_crafter_env import trace_digest; print(trace_digest(True))"
    settings = {**os.environ, "PYTHONHASHSEED": "7"}
    other = subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)
    assert other.split()[-1] == trace_digest(False)


@pytest.mark.parametrize("env_id", [PIXELS, SYMBOLS])
def test_gymnasium_accepts_it(env_id):
    env = gym.make(env_id).unwrapped
    check_env(env)
    assert len(env.reset(seed=0)[1]["achievements"]) == 22


def test_death_terminates_and_the_time_limit_truncates():
    for length, ending in ((10_000, (True, False)), (5, (False, True))):
        env = gym.make(SYMBOLS, length=length)
        env.reset(seed=0)
        while not any((outcome := env.step(0))[2:4]):
            pass
        assert outcome[2:4] == ending
        assert (outcome[4]["inventory"]["health"] == 0) == ending[0]
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)


@pytest.mark.parametrize("action", [-1, 17, 1.5, "do", None, [1, 2]])
def test_bad_actions_raise(action):
    env = gym.make(SYMBOLS).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="0 to 16"):
        env.step(action)
    venv = llmguide.make_vec(SYMBOLS, 1, planner=None, seed=0)
    venv.reset()
    with pytest.raises(InputError, match="0 to 16"):
        venv.step(np.array([action]))


def test_a_goal_alone_pays_and_ends_the_episode():
    *earlier, last = walk(guided("Make stone-pickaxe", shaping="none"), 0, noise=0)
    assert {step[2] for step in earlier} == {0}
    assert last[2:5] == (1, True, False)
    assert last[5]["achievements"]["make_stone_pickaxe"] == 1
    with pytest.raises(InputError, match="Did you mean 'collect_diamond'"):
        gym.make(PIXELS, goal="collect_diamonds")


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        (SYMBOLS, {"planner": None}),
        (SYMBOLS, {"subgoal_obs": True}),
        (SYMBOLS, {"shaping": "map", "goal": "collect_iron", "subgoal_obs": True}),
        (PIXELS, {"subgoal_obs": True}),
    ],
)
def test_the_compiled_env_plays_the_same_games(env_id, options):
    options = {"planner": "search", **options}
    fast, plain = (llmguide.make_vec(env_id, 4, seed=3, compiled=c, **options) for c in (1, False))
    assert isinstance(fast, CrafterVecEnv)
    assert np.array_equal(fast.reset(), plain.reset())
    rng, endings = np.random.default_rng(0), 0
    for _ in range(700):
        advised = fast.advice().argmax(1)
        actions = np.array(
            [a if a and rng.random() < 0.9 else eventful_action(rng) for a in advised]
        )
        ours, theirs = fast.step(actions), plain.step(actions)
        for mine, other in zip(ours[:3], theirs[:3], strict=True):
            assert np.array_equal(mine, other)
        for mine, other in zip(ours[3], theirs[3], strict=True):
            assert all(mine[key] == other[key] for key in ("inventory", "achievements", "llmguide"))
            assert np.array_equal(*(i.get("terminal_observation", 0) for i in (mine, other)))
        endings += ours[2].sum()
    assert endings >= 3


def test_compiled_pixels_are_the_packages_own_by_day_by_night_and_asleep():
    venv = llmguide.make_vec(PIXELS, 2, planner="search", seed=0, compiled=True, held_out=0)
    venv.use_evaluation_seeds(4)
    games, rng, seen = [Reference(seed=4), Reference(seed=5)], np.random.default_rng(0), set()
    assert np.array_equal(venv.reset(), [game.reset() for game in games])
    for step in range(420):
        # The first env idles, so that it dies and its second episode sees a night too.
        actions = [a or eventful_action(rng) for a in venv.advice().argmax(1)]
        actions[0] = 6 if step == 140 else 0
        obs, _, dones, infos = venv.step(np.array(actions))
        for env, game in enumerate(games):
            picture, _, done, _ = game.step(actions[env])
            assert dones[env] == done
            seen.add((game._episode, game._world.daylight < 0.5, game._player.sleeping))
            if done:
                assert np.array_equal(infos[env]["terminal_observation"], picture)
                picture = game.reset()
            assert np.array_equal(obs[env], picture)
    assert seen >= {(1, False, False), (1, True, False), (1, True, True), (2, True, False)}


def test_the_compiled_daylight_is_the_packages_to_the_last_bit():
    """A pixel that the night leaves unchanged is rounded down or not by that bit."""
    game = crafter.Env()
    for game._step in range(10_001):
        game._update_time()
        assert daylight(game._step) == game._world.daylight


def test_a_large_picture_is_the_packages_own():
    ours, theirs = gym.make(PIXELS).unwrapped, Reference(seed=2)
    ours.reset(seed=2)
    theirs.reset()
    ours.game._step = theirs._step = 200
    ours.step(1)
    theirs.step(1)
    for size in (504, 70):  # The second has a border on every side.
        assert np.array_equal(ours.picture(size), theirs.render((size, size)))


def test_without_the_extra_the_error_names_it():
    code = (
        "import sys; sys.modules['crafter'] = None; from llmguide.cli import main;"
        f"sys.argv[1:] = ['plan', '{PIXELS}', '--planner', 'search']; main()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert '".[crafter]"' in done.stderr
    assert "Traceback" not in done.stderr
