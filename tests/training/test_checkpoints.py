import errno
import gzip
import json
import os
import shutil
import threading
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromRollouts
from llmguide.training import checkpoints
from llmguide.training.curve import Curve
from tests.support.corridor import Corridor
from tests.support.own_method import NAME, weights

DOOR_KEY, LAKE = "MiniGrid-DoorKey-5x5-v0", "FrozenLake-v1"
STORED = Path(__file__).parents[1] / "promises/stored/checkpoint.zip"


class Kill(BaseCallback):
    def __init__(self, step=10**9):
        super().__init__()
        self.step, self.first = step, None

    def _on_step(self):
        self.first = self.first or self.num_timesteps
        if self.num_timesteps > self.step:
            raise KeyboardInterrupt
        return True


def killed(env, algo, steps, out, **options):
    """The folder as a kill leaves it: with a checkpoint, and no saved run."""
    with pytest.raises(KeyboardInterrupt):
        llmguide.train(
            env,
            algo,
            steps,
            out=out,
            checkpoint_every=steps // 4,
            callback=Kill(0.7 * steps),
            **options,
        )
    for name in ("run.json", "model.zip", "episodes.csv"):
        (out / name).unlink()


def short(kind=Corridor):
    return gym.wrappers.TimeLimit(kind(), 8)


class Closed(Corridor):
    def close(self):
        """As if it held a simulator's process."""


def locked():
    (env := gym.Wrapper(Corridor())).lock = threading.Lock()
    return env


@pytest.mark.parametrize(
    ("env", "algo", "steps", "options"),
    [
        (DOOR_KEY, "ppo", 3000, {"slip": 0.1, "imitation": 1}),
        (DOOR_KEY, "a2c", 600, {"slip": 0.1, "compiled": False, "count_bonus": 0.01}),
        ("llmguide/CrafterSymbolic-v0", "ppo", 1500, {"n_envs": 4, "held_out": 0}),
        ("llmguide/Crafter-v0", "a2c", 512, {"n_envs": 16, "held_out": 0, "imitation": 1}),
        ("llmguide/Mario-v0", "a2c", 1000, {}),
        (DOOR_KEY, "recurrent_ppo", 4096, {"slip": 0.1, "imitation": 1}),
        (LAKE, "dqn", 640, {}),
        (LAKE, "q", 2000, {}),
        (LAKE, "recurrent_ppo", 512, {"settings": {"n_steps": 4, "n_epochs": 1}}),
        ("Taxi-v4", "maskable_ppo", 512, {"settings": {"n_steps": 4, "n_epochs": 1}}),
        ("Pendulum-v1", "sac", 480, {"planner": None, "settings": {"learning_starts": 128}}),
        (short, "ppo", 3000, {"abstraction": FromRollouts(["cell"], steps=200)}),
        (short, f"{NAME}:Normalising", 1500, {}),
        (short, "ppo", 1500, {"wrapper": f"{NAME}:normalised"}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_resumed_run_equals_an_undisturbed_one(env, algo, steps, options, tmp_path):
    options = {"planner": "search", **options}
    whole = llmguide.train(env, algo, steps, callback=Kill(), **options)
    killed(env, algo, steps, tmp_path, **options)
    run = llmguide.train(env, algo, steps, out=tmp_path, callback=(watch := Kill()), **options)
    (resumed,) = run.resumed
    assert (resumed["inexact"], watch.first > resumed["step"] >= steps // 4) == ("", True)
    assert np.array_equal(weights(run), weights(whole))
    assert (run.episodes, run.planning) == (whole.episodes, whole.planning)
    assert run.evaluate(2) == whole.evaluate(2)
    assert sorted(os.listdir(tmp_path)) == ["episodes.csv", "model.zip", "run.json"]


@pytest.mark.parametrize(
    ("kind", "algo", "reason"),
    [
        (Closed, "ppo", "env cannot be stored"),
        (locked, "dqn", "envs and its planner cannot"),
        (Corridor, "dqn", "has changed"),
    ],
)
def test_otherwise_it_keeps_what_it_has_learned_and_says_why(
    kind, algo, reason, tmp_path, monkeypatch
):
    def make():
        return short(kind)

    steps = 1024 if algo == "ppo" else 640
    killed(make, algo, steps, tmp_path, planner="search")
    if kind is Corridor:
        monkeypatch.setattr(checkpoints, "_release", lambda packages: "a later one")
    with zipfile.ZipFile(tmp_path / "checkpoint.zip") as archive:
        earlier = archive.read("episodes.csv").decode()
    with pytest.warns(UserWarning, match=reason):
        run = llmguide.train(make, algo, steps, planner="search", out=tmp_path)
    assert reason in json.loads((tmp_path / "run.json").read_text())["resumed"][0]["inexact"]
    assert (tmp_path / "episodes.csv").read_bytes().decode().startswith(earlier)
    whole = llmguide.train(make, algo, steps, planner="search")
    assert (run.model._n_updates, run.model.discount_risen) == (whole.model._n_updates, 1)
    if algo == "dqn":
        buffer = run.model.replay_buffer
        assert buffer.size() * 16 == steps
        assert buffer.observations[: buffer.pos].any(-1).all()


def test_a_checkpoint_of_version_1_goes_on(tmp_path):
    shutil.copy(STORED, tmp_path)
    settings = {"buffer_size": 2048}
    with pytest.warns(UserWarning, match="from step 512"):
        run = llmguide.train(LAKE, "dqn", 1024, planner="search", settings=settings, out=tmp_path)
    assert (run.complete, run.model.replay_buffer.size()) == (True, 64)


def test_another_runs_checkpoint_is_refused_or_overwritten(tmp_path):
    killed(lambda: short(), "q", 1024, tmp_path, planner="search")
    before = (tmp_path / "checkpoint.zip").read_bytes()
    with pytest.raises(InputError, match="another run: its seed is 0, not 1"):
        llmguide.train(lambda: short(), "q", 1024, planner="search", seed=1, out=tmp_path)
    with pytest.raises(InputError, match="the code of its env has changed"):
        llmguide.train(lambda: Corridor(4), "q", 1024, planner="search", out=tmp_path)
    assert (tmp_path / "checkpoint.zip").read_bytes() == before
    run = llmguide.train(short, "q", 1024, planner="search", seed=1, out=tmp_path, overwrite=True)
    assert run.resumed == []


def test_a_checkpoint_never_replaces_a_finished_run_unasked(tmp_path):
    killed(LAKE, "q", 1024, tmp_path, planner=None)
    packed = (tmp_path / "checkpoint.zip").read_bytes()
    llmguide.train(LAKE, "q", 64, planner=None, out=tmp_path, overwrite=True)
    assert not (tmp_path / "checkpoint.zip").exists()
    (tmp_path / "checkpoint.zip").write_bytes(packed)
    with pytest.raises(InputError, match="holds a run already"):
        llmguide.train(LAKE, "q", 1024, planner=None, out=tmp_path)
    assert llmguide.train(LAKE, "q", 1024, planner=None, out=tmp_path, overwrite=True).resumed


def test_a_write_that_fails_leaves_the_older_checkpoint(tmp_path, monkeypatch):
    write = Path.write_bytes

    def half(path, contents):
        if (tmp_path / "checkpoint.zip").exists():
            write(path, contents[: len(contents) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, contents)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        with pytest.raises(InputError, match="No space left"):
            llmguide.train(LAKE, "q", 2000, planner="search", out=tmp_path, checkpoint_every=500)
    (tmp_path / ".123.checkpoint.zip").write_bytes(b"What a kill would have left.")
    run = llmguide.train(LAKE, "q", 2000, planner="search", out=tmp_path)
    assert run.resumed == [{"step": 512, "steps": 2000, "inexact": ""}]
    assert run.episodes == llmguide.train(LAKE, "q", 2000, planner="search").episodes
    assert len(os.listdir(tmp_path)) == 3


def test_a_file_that_is_no_checkpoint_is_named_and_kept(tmp_path):
    (tmp_path / "checkpoint.zip").write_text("mine")
    with pytest.raises(InputError, match=r"checkpoint\.zip cannot be loaded.*move it away"):
        llmguide.train(LAKE, "q", 100, planner="search", out=tmp_path, overwrite=True)
    assert (tmp_path / "checkpoint.zip").read_text() == "mine"


def test_they_are_written_by_the_clock_unless_told_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    for every, written in ((0, False), (None, True)):
        out, options = tmp_path / str(every), {"checkpoint_every": every, "planner": None}
        with pytest.raises(KeyboardInterrupt):
            llmguide.train(LAKE, "q", 2000, out=out, callback=Kill(600), **options)
        assert (out / "checkpoint.zip").exists() == written


def test_no_key_reaches_a_checkpoint(tmp_path, mock_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-a-very-secret-key-123")
    mock_server.script("move down")
    options = {"planner": "openai:any", "strategy": "repair", "max_tries": 1, "max_unplanned": 1}
    with pytest.warns(UserWarning, match="no plan"):
        killed(LAKE, "q", 1024, tmp_path, **options)
    with zipfile.ZipFile(tmp_path / "checkpoint.zip") as archive:
        parts = [archive.read(name) for name in archive.namelist()]
        parts.append(gzip.decompress(archive.read("snapshot.pkl.gz")))
    assert (
        b"Endpoint" in parts[-1] or b"endpoint" in parts[-1],
        any(key.encode() in p for p in parts),
    ) == (True, False)


@given(
    st.integers(1, 30),
    st.integers(1, 30),
    st.integers(1, 9),
    st.integers(100, 999),
    st.integers(1, 999),
)
def test_a_continued_curve_has_no_more_evaluations_than_a_fresh_one(old, new, pace, budget, more):
    def trained(curve, steps):
        for step in steps:
            curve.update(step, lambda step=step: {"return": step})
        return curve

    def blank(total, count):
        return Curve([-(-total * n // count) for n in range(1, count + 1)], 1)

    steps = [*range(0, budget + more, pace), budget + more]
    first = trained(blank(budget, old), (step for step in steps if step < budget))
    (second := blank(budget + more, new)).take_up(first.metrics, first.times)
    found = trained(second, (step for step in steps if step >= budget - pace)).metrics
    fresh = trained(blank(budget + more, new), steps).metrics["step"]
    assert found["step"] == found["return"] == sorted({*found["step"]})
    assert (found["step"][0], found["step"][-1], len(found["step"]) <= len(fresh)) == (
        0,
        fresh[-1],
        True,
    )
