"""An option is declared once, and a study's folder outlives the options that come later."""

import inspect
import json
import shutil
from typing import get_type_hints

import pytest
import typer
from pydantic import Field
from typer.testing import CliRunner

import llmguide
from llmguide import InputError
from llmguide.arguments import Number
from llmguide.cli.options import flags
from llmguide.env_options import EnvOptions, ShapingOptions, VectorOptions
from llmguide.models import load_model
from llmguide.models.options import ModelOptions
from llmguide.options import fields_of
from llmguide.planners.options import PlannerOptions
from llmguide.studies import store
from llmguide.studies.runner import forecast
from llmguide.text import Learner
from llmguide.text.settings import Settings
from llmguide.training.on_policy import OnPolicyOptions
from llmguide.training.q_learning import QAlgorithm
from llmguide.training.trainer import option_models
from tests.studies.support import curves, stamps
from tests.support.workers import in_this_process

LAKE = "FrozenLake-v1"
STUDY = {"envs": LAKE, "algos": "q", "seeds": 2, "steps": 256, "evaluations": 1, "eval_episodes": 2}
STUDY["arms"] = {"plain": {"planner": "none"}, "guided": {"planner": "search", "gamma": 0.9}}


class WithDummy(OnPolicyOptions):
    dummy: Number = Field(0.5, ge=0, le=1, description="Nothing reads it.")
    dummies: dict[str, object] = Field({"size": 1}, description="Nor these.")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with in_this_process():
        assert llmguide.study(STUDY, folder, workers=1).problems == []
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "study")


@pytest.fixture
def dummy(made, monkeypatch):
    monkeypatch.setattr(QAlgorithm, "options", WithDummy)


def test_a_study_resumes_after_an_option_is_added(folder, dummy):
    before, table = stamps(folder), curves(folder)
    assert llmguide.study(STUDY, folder).problems == []
    assert (stamps(folder), curves(folder), len(before)) == (before, table, 4)
    assert "to do: 0 of 4" in forecast(STUDY | {"dummy": 0.5}, folder)
    assert "to do: 4 of 4" in forecast(STUDY | {"dummy": 0.6}, folder)


def test_it_becomes_a_keyword_a_flag_a_study_key_and_an_entry_of_run_json(dummy, tmp_path):
    llmguide.train(LAKE, "q", 1, planner=None, dummy=0.25, out=tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["dummy"] == 0.25
    with pytest.raises(InputError, match="At the top: dummy must be a number from 0 to 1, not 2"):
        forecast(STUDY | {"dummy": 2}, tmp_path)
    with pytest.raises(InputError, match=r"Unknown key 'dumy'\. Did you mean 'dummy'"):
        forecast(STUDY | {"dumy": 1}, tmp_path)

    app, passed = typer.Typer(rich_markup_mode=None), {}
    app.command()(flags(*option_models())(lambda **options: passed.update(options)))
    assert "Nothing reads it" in CliRunner().invoke(app, ["--help"]).output
    CliRunner().invoke(app, ["--dummy", "0.1", "--rise-steps", "2k", "--no-cache"])
    assert passed == {"dummy": 0.1, "rise_steps": 2000, "cache": False}


def test_a_folder_of_another_method_is_read_and_never_written(folder, monkeypatch):
    assert json.loads((folder / "study.json").read_text())["method"] == store.METHOD
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    monkeypatch.setattr(store, "METHOD", store.METHOD + 1)
    for attempt in (llmguide.study, forecast):
        with pytest.raises(InputError, match=r"holds runs of method .* new folder \(--out\)"):
            attempt(STUDY, folder)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before
    assert llmguide.report(folder).problems == []


@in_this_process()
def test_a_replay_finds_its_transcripts_by_the_index_whatever_the_keys(tmp_path, mock_server):
    """As after a new method, no stored setting leads to a file's name."""
    mock_server.script("move down")
    arm = {"planner": "openai:any", "strategy": "repair", "max_tries": 1, "max_unplanned": 1}
    study = STUDY | {"seeds": 1, "arms": {"asking": arm}}
    assert llmguide.study(study, tmp_path / "old", workers=1).problems == []
    asked = len(mock_server.requests)
    for file in (tmp_path / "old/runs").iterdir():
        file.unlink()
    index = json.loads((tmp_path / "old/study.json").read_text())
    next((tmp_path / "old/transcripts").iterdir()).rename(tmp_path / "old/transcripts/other.jsonl")
    index["runs"][0]["key"], index["method"] = "other", store.METHOD + 1
    (tmp_path / "old/study.json").write_text(json.dumps(index))
    summary = llmguide.study(study, tmp_path / "new", workers=1, replay=tmp_path / "old")
    assert (summary.problems, len(mock_server.requests), asked > 0) == ([], asked, True)
    assert curves(tmp_path / "new") == curves(tmp_path / "old")


@pytest.mark.parametrize(
    ("function", "models", "left_out"),
    [
        (llmguide.wrap, [ShapingOptions], ()),
        (llmguide.make, [EnvOptions], ()),
        (llmguide.make_vec, [VectorOptions], ()),
        (llmguide.train, option_models(), ()),
        (llmguide.train_seeds, option_models(), ["seed"]),
        (llmguide.make_planner, [PlannerOptions], ()),
        (load_model, [ModelOptions], ()),
        (Learner.__init__, [Settings], ()),
    ],
    ids=lambda each: getattr(each, "__qualname__", ""),
)
def test_typed_dicts_and_signatures_equal_the_declared_options(function, models, left_out):
    fields = {name: each for name, each in fields_of(*models).items() if name not in left_out}
    code = function.__code__
    *named, rest = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]
    (keywords,) = eval(function.__annotations__[rest], function.__globals__).__args__
    assert get_type_hints(keywords).keys() == fields.keys() - named
    shown = inspect.signature(function).parameters
    assert {name: shown[name].default for name in fields} == {
        name: each.default for name, each in fields.items()
    }


def test_a_built_planner_takes_no_more_options():
    with pytest.raises(InputError, match="Pass max_nodes to make_planner"):
        llmguide.train(LAKE, "q", 1, planner=llmguide.make_planner("search"), max_nodes=5)
    with pytest.raises(llmguide.NoPlanError):
        llmguide.train(LAKE, "q", 1, planner="search", max_nodes=1, max_unplanned=0)
