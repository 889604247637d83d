"""A study's models, its checkpoints, and runs that go on to more steps."""

import json
import shutil

import numpy as np
import pytest

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromRollouts
from llmguide.studies.runner import forecast
from tests.promises.support import STORED
from tests.studies.support import curves
from tests.support.own_method import NAME, weights
from tests.support.workers import in_this_process

DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"
SMALL = {"seeds": 1, "steps": 2048, "evaluations": 2, "eval_episodes": 20}
ARMS = {
    "unguided": {"planner": "none", "start_discount": 0.99},
    "guided": {"planner": "search"},
    "mine": {"planner": "none", "algo": f"{NAME}:Model", "wrapper": f"{NAME}:Generous"},
}
STUDY = {**SMALL, "envs": DOOR_KEY, "n_envs": 4, "arms": ARMS}


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    summary = llmguide.study(STUDY, folder := tmp_path_factory.mktemp("kept"), workers=1)
    assert summary.problems == []
    summary.view["folder"] = folder
    return summary


def test_a_run_comes_back_to_evaluate_record_and_train_on(summary):
    stored = summary.groups[DOOR_KEY, "ppo", "guided"].runs[0]
    run = llmguide.load(summary.view["folder"], env=DOOR_KEY.lower(), arm="guided")
    assert run.evaluate(20)["return"] == pytest.approx(stored["metrics"]["return"][-1], abs=0.1)
    assert (len(run.episodes), run.planning.episodes) == (
        stored["episodes"],
        stored["planning"]["episodes"],
    )
    assert run.record().returns[0] > 0.8
    before = weights(run)
    run.learn(256)
    assert (len(run.episodes) > stored["episodes"], run.complete) == (True, True)
    assert not np.array_equal(before, weights(run))


def test_load_says_what_it_needs(summary, tmp_path):
    folder = summary.view["folder"]
    with pytest.raises(InputError, match="Pass arm=, as one of: 'unguided', 'guided', 'mine'"):
        llmguide.load(folder)
    with pytest.raises(InputError, match="Did you mean 'guided'"):
        llmguide.load(folder, arm="gided")
    assert type(llmguide.load(folder, algo=f"{NAME}:Model").model).__name__ == "Model"
    old = json.loads((STORED / "studies/lake/study.json").read_text())["runs"][0]
    with pytest.raises(InputError, match="no model of this run: an earlier release made it"):
        llmguide.load(
            STORED / "studies/lake", **{k: old[k] for k in ("env", "algo", "arm", "seed")}
        )
    study = {**SMALL, "envs": "FrozenLake-v1", "algos": "q", "arms": {"a": {"planner": "none"}}}
    llmguide.study(study | {"keep_models": False}, tmp_path, workers=1)
    assert not [*tmp_path.glob("models"), *tmp_path.glob("checkpoints/*")]
    with pytest.raises(InputError, match="keep_models = false"):
        llmguide.load(tmp_path)


@in_this_process()
def test_a_model_that_cannot_be_saved_costs_no_result(tmp_path):
    arms = {"a": {"planner": "none", "callback": f"{NAME}:Locking"}}
    study = {**SMALL, "envs": "FrozenLake-v1", "steps": 600, "checkpoint_every": 1, "arms": arms}
    with pytest.warns(UserWarning, match="cannot pickle") as said:
        assert llmguide.study(study, tmp_path).problems == []
    assert sum("cannot pickle" in str(each.message) for each in said) == 2
    with pytest.raises(InputError, match="could not be saved"):
        llmguide.load(tmp_path)


def test_the_estimate_of_the_disk_is_near(summary, tmp_path):
    line = next(line for line in forecast(STUDY, tmp_path).splitlines() if line.startswith("Disk"))
    files = [file for file in summary.view["folder"].rglob("*") if file.is_file()]
    assert float(line.split()[2]) * 1e6 == pytest.approx(sum(f.stat().st_size for f in files), 0.25)
    assert float(forecast(STUDY | {"keep_models": False}, tmp_path).split()[-2]) < 0.5


def test_each_arm_is_explained_and_the_users_own_is_labelled(summary):
    unguided, guided, mine = (group.runs[0] for group in summary.groups.values())
    places = [{name.split()[0] for name in step["names"]} for step in unguided["stalls"]["steps"]]
    assert places == [{"pick"}, {"open"}, {"go"}]
    stalled = sum(step["stalled"] for step in unguided["stalls"]["steps"])
    assert stalled == 20 - unguided["stalls"]["finished"] > 10 > 20 - guided["stalls"]["finished"]
    assert (len(guided["times"]), guided["times"][-1] <= guided["seconds"]) == (3, True)
    assert (mine["policy_invariant"], max(mine["metrics"]["return"]) <= 1) == (False, True)
    page = (summary.view["folder"] / "report.html").read_text()
    assert (page.count("data:image/gif"), "not known to be policy-invariant" in page) == (3, True)


def test_more_steps_continue_a_run_where_its_recipe_allows(summary, tmp_path):
    folder = shutil.copytree(summary.view["folder"], tmp_path / "longer")
    longer = STUDY | {"steps": 3072, "evaluations": 3, "arms": {**ARMS}}
    del longer["arms"]["mine"]
    assert "go on from shorter runs: 1." in forecast(longer, folder)
    with pytest.warns(UserWarning, match="guided, ppo that start afresh: 1.*learning rate fall"):
        unguided, guided = llmguide.study(longer, folder, workers=1).groups.values()
    assert unguided.runs[0]["resumed"] == [{"step": 1792, "steps": 2048, "inexact": ""}]
    assert guided.runs[0]["resumed"] == []
    del longer["arms"]["guided"]
    (fresh,) = llmguide.study(longer, tmp_path / "fresh", workers=1).groups.values()
    assert fresh.runs[0]["metrics"] == unguided.runs[0]["metrics"]
    ours, theirs = (llmguide.load(each, arm="unguided") for each in (folder, tmp_path / "fresh"))
    assert np.array_equal(weights(ours), weights(theirs))


DYING = """
import os, pathlib
import gymnasium as gym
from llmguide.abstractions import FromRollouts
from tests.support.corridor import Corridor

STEPS = [0]
route = FromRollouts(["cell"], steps=200)

class Dying(Corridor):
    def step(self, action):
        STEPS[0] += 1
        if STEPS[0] > 1500 and pathlib.Path(__file__).with_name("fatal").exists():
            os._exit(9)
        return super().step(action)

def make():
    return gym.wrappers.TimeLimit(Dying(), 8)
"""


def test_a_run_whose_worker_dies_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dying_task.py").write_text(DYING)
    arm = {"planner": "search", "abstraction": "dying_task:route"}
    study = {**SMALL, "envs": "dying_task:make", "metric": "return", "arms": {"a": arm}}
    study |= {"eval_episodes": 3, "checkpoint_every": 500}
    llmguide.study(study, "whole", workers=1)
    (tmp_path / "fatal").touch()
    (group,) = llmguide.study(study, "killed", workers=1).groups.values()
    assert [each["inexact"] for each in group.runs[0]["resumed"]] == [""]
    assert curves(tmp_path / "killed") == curves(tmp_path / "whole")
    assert not [*tmp_path.glob("killed/checkpoints/*")]
    assert "Action" in next(tmp_path.glob("whole/recordings/*.txt")).read_text()

    monkeypatch.setattr(FromRollouts, "bind", None)  # What it learned is not learned again.
    monkeypatch.syspath_prepend(tmp_path)
    ours, theirs = map(llmguide.load, ("killed", "whole"))
    assert np.array_equal(weights(ours), weights(theirs))
    assert (
        ours.planning.rollout_steps
        > 0
        < ours.model.get_env().envs[0].reset()[1]["llmguide"]["potential"]
    )


@in_this_process()
def test_a_text_run_is_kept_continued_and_transcribed(tmp_path, tiny_model):
    arms = {"a": {"model": tiny_model, "data": 20}}
    study = {"envs": "tests.text.support:Corridor", "algos": "ilql", "seeds": 1, "arms": arms}
    study |= {"steps": 10, "evaluations": 1, "eval_episodes": 5}
    llmguide.study(study, tmp_path / "a")
    study |= {"steps": 20, "evaluations": 2}
    (group,) = llmguide.study(study, tmp_path / "a").groups.values()
    (fresh,) = llmguide.study(study, tmp_path / "b").groups.values()
    assert (group.runs[0]["resumed"][0]["step"], group.runs[0]["metrics"]) == (
        9,
        fresh.runs[0]["metrics"],
    )
    assert llmguide.load(tmp_path / "a").evaluate(5)["return"] == group.finals("return")[0]
    assert "Agent: " in next(tmp_path.glob("b/recordings/*.txt")).read_text()
