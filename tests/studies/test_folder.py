"""A study's folder, with the user's files in it, and with its own damaged."""

import copy
import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

import llmguide
from llmguide import InputError
from llmguide.studies import tables
from llmguide.studies.runner import forecast
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from tests.support.workers import in_this_process

RELEASED = Path(__file__).parents[1] / "promises/stored/studies"
STUDY = {"envs": "FrozenLake-v1", "algos": "q", "seeds": 1, "steps": 16, "evaluations": 1}
STUDY |= {"eval_episodes": 1, "arms": {"a": {"planner": "none"}}}
OWN = (".lock", "notes.txt", "runs/PPO_1/log", "tensorboard/PPO_1/events.out.tfevents.1")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def place(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    place(folder := tmp_path_factory.mktemp("made"), *OWN)
    with in_this_process():
        llmguide.study(STUDY, folder, tensorboard=True)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "study")


@pytest.mark.parametrize("name", ["table.csv", "report.html", "return.png", "study.json"])
def test_a_file_in_the_reports_way_is_refused_before_any_run(tmp_path, name):
    place(tmp_path, name)
    for attempt in (llmguide.study, forecast):
        with pytest.raises(InputError, match=f"{name}.*Move it away"):
            attempt(STUDY, tmp_path)
    assert [*tmp_path.iterdir()] == [tmp_path / name]


@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_a_new_report_replaces_only_the_old_one(folder, ledger):
    live, old = sorted(
        folder.glob("tensorboard/Frozen*/**/events*"), key=lambda f: -f.stat().st_size
    )
    if ledger == "lost":
        (folder / ".llmguide-files").unlink()
    llmguide.report(folder, tensorboard=True)
    (new,) = {*folder.glob("tensorboard/Frozen*/**/events*")} - {live}
    assert (new != old, live.exists()) == (True, True)
    assert [(folder / name).read_text() for name in OWN] == ["mine"] * len(OWN)


def test_an_edited_table_is_kept(folder):
    (folder / "table.tex").write_text((folder / "table.tex").read_text() + "% Mine.")
    before = contents(folder)
    with pytest.raises(InputError, match=r"table\.tex would be replaced.*edited"):
        llmguide.report(folder)
    assert contents(folder) == before


def test_in_a_released_folder_our_files_are_told_from_the_users(tmp_path):
    folder = shutil.copytree(RELEASED / "lake", tmp_path / "lake")
    place(folder, "report.html")
    Store(folder).ledger().check(["table.csv", "table.tex", "curves.csv"])
    with pytest.raises(InputError, match=r"report\.html would be replaced"):
        Store(folder).ledger().check(["report.html"])


def paths(value):
    """To each entry, but for the later items of lists and what is only ever printed."""
    for key in value if isinstance(value, dict) else range(len(value))[:1]:
        yield (key,)
        if isinstance(value[key], dict | list) and key not in ("settings", "versions", "hardware"):
            yield from ((key, *rest) for rest in paths(value[key]))


def damaged(record, values=(..., None, "x", [], {}, True, 10**400)):
    for (*parents, key), value in ((path, value) for path in paths(record) for value in values):
        table = reduce(getitem, parents, changed := copy.deepcopy(record))
        if value is ...:
            del table[key]
        else:
            table[key] = value
        yield (*parents, key), value, changed


def test_a_damaged_run_has_no_result_or_reads_as_it_did(tmp_path):
    shutil.copytree(RELEASED / "lake", tmp_path, dirs_exist_ok=True)
    file, store = tmp_path / "runs/e0c861c386510237e0fd.json", Store(tmp_path)
    whole = json.loads(file.read_text())
    (group, *_) = (summary := Summary.of(store)).groups.values()
    summary.groups = {(group.env, group.algo, group.arm): group}
    for path, value, record in damaged(whole):
        file.write_text(json.dumps(record))
        if path == ("version",) and value == 10**400:
            continue
        if "error" in (result := store.result(file.stem)):
            assert f"{file} is damaged" in result["error"]
        else:
            assert result["metrics"] == whole["metrics"], (path, value)
            group.runs = {0: result}
            tables.costs_table(summary)


def test_a_damaged_index_is_refused_by_name(tmp_path):
    shutil.copytree(RELEASED / "maze", tmp_path, dirs_exist_ok=True)
    file, refused = tmp_path / "study.json", set()
    optional = [("unit", ...), ("threshold", None), *(("first_evaluation", v) for v in (..., None))]
    for path, value, record in damaged(json.loads(file.read_text()), (..., None, [], 10**400)):
        file.write_text(json.dumps(record))
        try:
            Store(tmp_path).index()
        except InputError as error:
            refused.add(str(error).split()[0])
        else:
            assert (path[0], value) in optional
    assert refused == {str(file)}


@in_this_process()
def test_a_damaged_run_is_named_and_made_again(folder, monkeypatch):
    monkeypatch.setattr(
        "llmguide.studies.runner.report", lambda *_, **__: Summary.of(Store(folder))
    )
    (file,) = folder.glob("runs/*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"seconds": None}))
    (problem,) = Summary.of(Store(folder)).problems
    assert problem["error"] == f"{file} is damaged (seconds: input should be a valid number)."
    assert llmguide.study(STUDY, folder).problems == []
    assert [*folder.glob("runs/*.json")] == [file]


def test_a_run_that_has_lost_the_studys_metric_is_damaged(tmp_path):
    shutil.copytree(RELEASED / "maze", tmp_path, dirs_exist_ok=True)
    index = tmp_path / "study.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"metric": "win_rate"}))
    errors = [problem["error"] for problem in Summary.of(Store(tmp_path)).problems]
    assert ["lacks the study's metric, win_rate" in error for error in errors] == [True, True]
