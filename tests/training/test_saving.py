"""Saved runs and single files: whole or not at all, and never over someone else's."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.callbacks import ConvertCallback

import llmguide
from llmguide import InputError
from llmguide.ledger import Ledger
from llmguide.text import read_data, write_data
from llmguide.training.run import FILES
from llmguide.training.tabular import TabularQ
from tests.promises.support import STORED

LAKE = "FrozenLake-v1"


def quick(steps=100, **options):
    return llmguide.train(LAKE, "q", steps, planner=None, **options)


def saved(folder):
    """A zip's bytes hold the time, so each file stands for itself by its size."""
    return {name: (folder / name).stat().st_size for name in FILES if (folder / name).exists()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    found = [(quick(steps), tmp_path_factory.mktemp("run")) for steps in (100, 2000)]
    for run, folder in found:
        run.save(folder)
    assert not saved(found[0][1]).items() & saved(found[1][1]).items()
    return [(run, saved(folder)) for run, folder in found]


@pytest.mark.parametrize("over_a_run", [True, False])
def test_at_every_moment_the_folder_holds_one_whole_run(runs, tmp_path, monkeypatch, over_a_run):
    """So a kill leaves one, and the next save goes on from what it leaves."""
    (old, before), (new, after) = runs
    (folder := tmp_path / "run").mkdir()
    (folder / "notes.txt").write_text("mine")
    if over_a_run:
        old.save(folder)
    moments, rename = [], Path.replace

    def replace(source, target):
        rename(source, target)
        moments.append(shutil.copytree(folder, tmp_path / str(len(moments)), symlinks=True))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        new.save(folder)
    states = [state for state, _ in itertools.groupby(map(saved, moments))]
    assert states == [before if over_a_run else {}, after]
    assert sorted(os.listdir(folder)) == sorted([*FILES, "notes.txt"])
    assert not any(path.is_symlink() for path in folder.iterdir())
    for left in moments:
        old.save(left)
        assert (saved(left), (left / "notes.txt").read_text()) == (before, "mine")


@pytest.mark.parametrize("links", [True, False])
def test_a_failure_at_any_moment_leaves_one_whole_run(runs, tmp_path, monkeypatch, links):
    (old, before), (new, after), rename = *runs, Path.replace

    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if not links:
        monkeypatch.setattr(Path, "symlink_to", refuse)
    for failing in range(7):
        old.save(tmp_path)
        calls = iter([*[rename] * failing, refuse])
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda *paths, calls=calls: next(calls, rename)(*paths))
            with pytest.raises(InputError, match="No space left"):
                new.save(tmp_path)
        assert (saved(tmp_path), sorted(os.listdir(tmp_path))) == (before, sorted(FILES))
    new.save(tmp_path)
    assert saved(tmp_path) == after


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_with_a_runs_name_is_never_replaced(runs, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for save in (runs[0][0].save, lambda out: quick(out=out, overwrite=True)):
        with pytest.raises(InputError, match=f"{name} would be replaced"):
            save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_two_commands_that_train_into_one_folder_both_keep_their_runs(runs, tmp_path):
    other, files = runs[1]
    meanwhile = ConvertCallback(lambda *_: saved(tmp_path) or other.save(tmp_path) or True)
    with pytest.raises(InputError, match=r"holds a run already.*This run is saved in"):
        quick(out=tmp_path, callback=meanwhile)
    (ours,) = tmp_path.glob("run-*")
    assert (saved(tmp_path), len(saved(ours))) == (files, 3)


def test_a_single_file_replaces_only_its_own_kind(runs, tmp_path):
    recording = llmguide.record(
        llmguide.make("MiniGrid-Empty-5x5-v0", planner=None), lambda _: 0, max_steps=2
    )
    episodes = read_data(STORED / "text-data.jsonl")
    for number, save in enumerate(
        [runs[0][0].model.save, recording.save, lambda p: write_data(p, episodes)]
    ):
        save(file := tmp_path / str(number))
        save(file)
        file.write_text("mine")
        with pytest.raises(InputError, match="would be replaced"):
            save(file)
        assert file.read_text() == "mine"


def test_a_ledger_deletes_only_what_it_wrote(tmp_path):
    with Ledger(tmp_path).writing() as stage:
        for name in "abc":
            (stage / name).write_text("ours")
    (tmp_path / "b").write_text("edited")
    with Ledger(tmp_path).writing() as stage:
        (stage / "c").write_text("new")
    assert {p.name: p.read_text() for p in tmp_path.glob("?")} == {"b": "edited", "c": "new"}


@pytest.mark.parametrize(
    "change",
    [
        {"values": None},
        {"values": np.zeros((1, 4))},
        {"values": np.zeros(2)},
        {"values": np.full((2, 4), np.nan)},
        {"values": np.full((2, 4), None)},
        {"values": np.full((2, 4), "1")},
        {"observations": np.float32(1)},
        {"version": np.ones(2)},
    ],
)
def test_a_q_table_with_values_missing_is_refused(tmp_path, change):
    arrays = {"version": 1, "observations": np.eye(16)[:2], "values": np.ones((2, 4))}
    file, env = tmp_path / "q.npz", llmguide.make(LAKE, planner=None)
    np.savez(file, **arrays)
    assert TabularQ.load(file, env).values(np.eye(16)[1]) == [1] * 4
    np.savez(file, **{name: each for name, each in (arrays | change).items() if each is not None})
    with pytest.raises(InputError, match=r"q\.npz is damaged"):
        TabularQ.load(file, env)


def test_a_q_table_that_is_cut_off_or_garbled_is_refused(runs, tmp_path):
    runs[1][0].model.save(file := tmp_path / "q.zip")
    whole, env = file.read_bytes(), llmguide.make(LAKE, planner=None)
    for damaged in (whole[:-30], whole[:-250] + bytes(20) + whole[-230:], b""):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match=r"q\.zip is damaged"):
            TabularQ.load(file, env)
