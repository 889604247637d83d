"""All that the released llmguide stored opens whole. `make_fixtures.py` made `stored/`."""

import csv
import json
import lzma
import shutil
from dataclasses import astuple

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import llmguide
from llmguide.models import DEFAULT_MODEL, load_model
from llmguide.studies.dispatch import Dispatcher
from llmguide.studies.runner import forecast
from llmguide.text import read_data, write_data
from llmguide.training.tabular import TabularQ
from tests.promises import support
from tests.promises.support import LAKE, QUESTION, RUNS, STORED, STUDIES, chances
from tests.support.workers import in_this_process

EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))
TABLES = ("table.csv", "table.tex", "curves.csv", "achievements.csv")


def near(values):
    """Another kind of CPU rounds in its own way."""
    return pytest.approx(values, rel=1e-4, abs=1e-6)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def check_replies(scorer, chat, source, **options):
    expected = EXPECTED["replies"]
    result = llmguide.make_planner(scorer, **options).plan(support.door_key())
    assert (list(result.plan.steps), result.source) == (expected["plan"], source)
    assert (result.cost.calls, result.cost.reused) == (0, expected["requests"])
    scores = load_model(scorer, **options).score("2+2=", ["4", "5"])
    assert (list(scores.logprobs), scores.source) == (expected["logprobs"], source)
    reply = load_model(chat, **options).complete(QUESTION, max_tokens=16)
    assert (reply.text, reply.cut_off, reply.source) == (expected["text"], False, source)


def test_the_reply_cache_answers_for_a_local_model_and_a_server(cache_file, monkeypatch):
    cache_file.parent.mkdir()
    shutil.copy(STORED / "replies/replies.sqlite", cache_file)
    monkeypatch.setenv("OPENAI_BASE_URL", EXPECTED["replies"]["server"])
    check_replies(DEFAULT_MODEL, "openai:any", "cache", max_calls=0)  # So nothing is asked.


def test_transcripts_replay():
    scorer, chat = (f"replay:{STORED}/replies/{name}.jsonl" for name in ("scores", "chat"))
    check_replies(scorer, chat, "replay")


@pytest.mark.parametrize("library", [sb3, llmguide], ids=lambda each: each.__name__)
@pytest.mark.parametrize("name", ["ppo", "a2c", "cnn"])
def test_a_saved_model_acts_as_it_did_and_trains_on(name, library):
    env_id, algo = RUNS[name]
    env = llmguide.make(env_id, planner="search")
    model = getattr(library, algo.upper()).load(STORED / "runs" / name / "model.zip", env)
    assert chances(model, env_id) == near(EXPECTED["runs"][name])
    assert (model.num_timesteps, model.gamma, model.ent_coef) == (1024, 0.99, 0.05)
    assert len(model.policy.optimizer.state) == len([*model.policy.parameters()])
    model.learn(32, reset_num_timesteps=False)
    assert (model.num_timesteps, model.gamma) == (1056, 0.99)
    assert chances(model, env_id) != near(EXPECTED["runs"][name])


def test_a_q_table_keeps_every_row(tmp_path):
    path = STORED / "runs/q/model.zip"
    model = TabularQ.load(path, llmguide.make(LAKE, planner=None))
    assert model.predict(np.eye(16), deterministic=True)[0].tolist() == EXPECTED["runs"]["q"]
    model.save(tmp_path / "again.zip")
    with np.load(path) as then, np.load(tmp_path / "again.zip") as now:
        for name in ("observations", "values"):
            assert np.array_equal(now[name], then[name])


def layout(value):
    """The paths to all the entries of nested dicts."""
    keys = value if isinstance(value, dict) else ()
    return {(key, *rest) for key in keys for rest in {(), *layout(value[key])}}


@pytest.mark.parametrize("name", ["ppo", "q"])
def test_a_run_folder_is_known_as_one_and_new_ones_read_alike(name, tmp_path):
    """Users read run.json and episodes.csv with their own programs."""
    old, new = shutil.copytree(STORED / "runs" / name, tmp_path / "old"), tmp_path / "new"
    with pytest.raises(llmguide.InputError, match="holds a run"):
        llmguide.train(*RUNS[name], 512, planner="search", out=old)
    llmguide.train(*RUNS[name], 512, planner="search", out=new)
    then, now = (json.loads((each / "run.json").read_text("utf-8")) for each in (old, new))
    assert (now["format"], now["version"]) == (then["format"], then["version"])
    assert layout(then) <= layout(now)
    assert [*rows(new / "episodes.csv")[0]] == [*rows(old / "episodes.csv")[0]]


@pytest.mark.parametrize("reset", [False, True])
def test_a_checkpoint_from_the_rise_of_the_discount_goes_on_from_there(reset):
    model = llmguide.PPO.load(STORED / "rising.zip", support.shaped_lake())
    assert chances(model, LAKE) == near(EXPECTED["rising"]["chances"])
    model.learn(1280, discounts := support.Discounts(), reset_num_timesteps=reset)
    assert discounts.seen == near(EXPECTED["rising"][f"reset={reset}"])
    assert 0.7 < discounts.seen[0] < 0.8
    assert discounts.seen[-1] == model.gamma == 0.95


def copied(name, tmp_path):
    """The stored folder, less what a report writes."""
    unreported = shutil.ignore_patterns(*TABLES)
    return shutil.copytree(STORED / "studies" / name, tmp_path / name, ignore=unreported)


def results(folder):
    files = [*folder.glob("runs/*"), *folder.glob("transcripts/*")]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


@pytest.mark.parametrize("name", ["lake", "corridor"])
def test_a_study_folder_reports_as_it_did(name, tmp_path):
    folder = copied(name, tmp_path)
    assert llmguide.report(folder).problems == []
    stored = STORED / "studies" / name
    assert rows(folder / "curves.csv") == rows(stored / "curves.csv")
    for now, then in zip(rows(folder / "table.csv"), rows(stored / "table.csv"), strict=True):
        if then["arm"] == "rollouts":  # Its area counted the steps of random play as 0.
            assert float(now["area"]) >= float(then.pop("area"))
        assert now | then == now
        assert (now["success_from"], now["held_out"]) == ("guessed from the reward", "False")
    page = (folder / "report.html").read_text("utf-8")
    assert "guessed from the reward" in page
    assert all(row["arm"] in page for row in rows(folder / "table.csv"))
    assert "openai:any" in page


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_file_loads_and_leaves_its_folder_of_method_1_alone(name, tmp_path, mock_server):
    file, folder = STORED / f"studies/{name}.toml", copied(name, tmp_path)
    before, count = results(folder), len(json.loads((folder / "study.json").read_text())["runs"])
    with pytest.raises(llmguide.InputError, match=r"runs of method 1, .* other results.*--out"):
        llmguide.study(file, folder, workers=1)
    assert results(folder) == before
    assert not any((folder / table).exists() for table in TABLES)
    assert f"to do: {count} of {count}" in forecast(file, tmp_path / "new")


@pytest.mark.parametrize(("name", "replayed"), [("lake", 4), ("grid", 1), ("corridor", 2)])
@in_this_process()
def test_a_study_replays_offline(name, replayed, tmp_path, mock_server, monkeypatch):
    """Only the runs that asked a model are made, since the others read nothing that was stored."""
    stored, folder, jobs = STORED / "studies" / name, tmp_path / name, Dispatcher.jobs
    monkeypatch.setattr(
        Dispatcher, "jobs", lambda own, tasks, n: jobs(own, [t for t in tasks if t.replies], n)
    )
    summary = llmguide.study(stored.with_suffix(".toml"), folder, workers=1, replay=stored)
    assert {problem["error"] for problem in summary.problems} <= {"It has not been run."}
    assert mock_server.requests == []
    made = [run for group in summary.groups.values() for run in group.runs.values()]
    costs = [(run.get("role") or run["planning"])["cost"] for run in made]
    assert [(cost["calls"], cost["reused"] > 0) for cost in costs] == [(0, True)] * replayed


def test_text_data_keeps_every_turn(tmp_path):
    episodes = read_data(STORED / "text-data.jsonl")
    assert json.loads(json.dumps([*map(astuple, episodes)])) == EXPECTED["text"]["data"]
    write_data(tmp_path / "again.jsonl", episodes)
    assert read_data(tmp_path / "again.jsonl") == episodes


@pytest.mark.parametrize("mode", support.TEXT_LEARNERS)
def test_a_text_checkpoint_resumes(mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.place_tiny_model()
    (file := tmp_path / "old/checkpoint.pt").parent.mkdir()
    file.write_bytes(lzma.decompress((STORED / f"text-{mode}.pt.xz").read_bytes()))
    learner = support.text_learner(mode)
    learner.load("old")
    assert learner.steps == 40
    assert learner.evaluate(50) == near(EXPECTED["text"][mode]["40"])

    learner.save("again")
    then, now = torch.load(file), torch.load("again/checkpoint.pt")
    assert now["rng"] == then["rng"]
    torch.testing.assert_close(now["weights"], then["weights"], rtol=0, atol=0)
    torch.testing.assert_close(now["optimiser"]["state"], then["optimiser"]["state"])

    resumed = support.text_learner(mode)
    resumed.learn(48, checkpoint="old")
    assert resumed.evaluate(50) == near(EXPECTED["text"][mode]["48"])
