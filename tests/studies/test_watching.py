import re
import sys

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import llmguide
from llmguide import InputError
from llmguide.studies import watching
from llmguide.training.scalars import progress_of
from tests.support.own_method import weights

DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"
STUDY = {"envs": DOOR_KEY, "seeds": 1, "steps": 3072, "evaluations": 2, "eval_episodes": 5}
STUDY["arms"] = {"guided": {"planner": "search"}}
OURS = {"guidance/potential", "guidance/shaping_reward", "guidance/task_reward", "train/discount"}
USUAL = {"rollout/ep_rew_mean", "rollout/ep_len_mean", "time/fps"}


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [each.value for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    import wandb

    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / name))
    yield wandb
    wandb.teardown()


def test_a_study_logs_while_it_trains(tmp_path, offline, monkeypatch, capsys):
    early, finish = [], watching.Watch.finish
    monkeypatch.setattr(watching, "FIRST_LINE", 0)
    monkeypatch.setattr(
        watching.Watch,
        "finish",
        lambda *a: early.extend(tmp_path.glob("tensorboard/**/events*")) or finish(*a),
    )
    llmguide.study(STUDY, tmp_path, workers=1, tensorboard=True, wandb="paper", progress=True)
    assert re.search(r"runs done: \d of 1\. Time left: about \d\d:\d\d", capsys.readouterr().err)
    found = scalars(early[0].parent)
    assert found.keys() >= {*OURS, *USUAL, "train/value_loss", "eval/success"}
    assert found["train/discount"][0] < 0.9 < found["train/discount"][-1] == pytest.approx(0.99)
    first, second, third = (np.array(found[f"subgoals/reached_{n}"]) for n in (1, 2, 3))
    assert (first >= second).all()
    assert (second >= third).all()
    assert (third[-1] > 0.8, len(found["eval/success"])) == (True, 3)
    assert found["rollout/ep_rew_mean"][-1] <= 1

    offline.teardown()
    (file,) = tmp_path.glob("wandb/offline-run-*/run-*.wandb")
    assert all(
        word in file.read_bytes() for word in (b"paper", b"guidance/potential", b"guided, seed 0")
    )


def test_the_terminal_has_a_bar_for_each_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: True, raising=False)
    study = STUDY | {"envs": "FrozenLake-v1", "algos": "q", "seeds": 2, "steps": 512}
    llmguide.study(study, tmp_path, workers=1, progress=True)
    shown = capsys.readouterr().err
    assert all(f"q, guided, seed {seed}: " in shown for seed in (0, 1))
    assert re.search(r"Study: 100%.*\d\d:\d\d<00:00.*runs done: 2 of 2", shown)


@pytest.mark.parametrize("algo", ["a2c", "dqn", "q"])
def test_train_logs_and_learns_as_it_would_without(algo, tmp_path):
    run = llmguide.train(
        "FrozenLake-v1", algo, 640, planner="search", out=tmp_path, tensorboard=True
    )
    assert scalars(tmp_path / "tensorboard").keys() >= OURS | {"subgoals/reached_1"} | (
        USUAL if algo != "q" else set()
    )
    assert np.array_equal(
        weights(run), weights(llmguide.train("FrozenLake-v1", algo, 640, planner="search"))
    )


def test_a_users_own_script_gets_them_too(tmp_path):
    env = llmguide.wrap(gym.make("FrozenLake-v1"), "search")
    llmguide.PPO("MlpPolicy", env, tensorboard_log=tmp_path).learn(512)
    assert scalars(tmp_path / "PPO_1").keys() >= OURS | USUAL


@pytest.mark.parametrize(
    ("env", "goal"), [(DOOR_KEY, None), ("llmguide/CrafterSymbolic-v0", "make_wood_pickaxe")]
)
def test_compiled_and_plain_envs_tell_the_same_progress(env, goal):
    found = []
    for compiled in (True, False):
        venv = llmguide.make_vec(env, 4, planner="search", goal=goal, compiled=compiled, held_out=0)
        venv.use_evaluation_seeds()
        venv.reset()
        actions = [1, 2, 3, 4, 5, 5] if goal else range(7)  # Crafter's moves, and "do".
        rng, first = np.random.default_rng(0), {}
        while len(first) < 4:
            _, _, dones, infos = venv.step(rng.choice(actions, size=4))
            first = {n: progress_of(venv, n, infos[n]) for n in dones.nonzero()[0].tolist()} | first
        found.append(first)
    assert found[0] == found[1]
    assert len({each.done for each in found[0].values()}) > 1


def test_progress_counts_the_steps_of_a_graphs_plan():
    env = llmguide.wrap(gym.make("CliffWalking-v1"), "search")
    env.reset(seed=0)
    for action in (0, 1, 1, 1, 3, 3, 0):  # Up, three to the right, and away again.
        env.step(action)
    env.reset()
    assert (len(env.last_progress().subgoals), env.last_progress().done) == (13, 4)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="Name one with out"):
        llmguide.train(DOOR_KEY, tensorboard=True)
    with pytest.raises(InputError, match="wandb must name a project"):
        llmguide.study(STUDY, tmp_path, wandb=True)
