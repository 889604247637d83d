import csv
import json
import shutil
import tomllib

import pytest

import llmguide
from llmguide import InputError, registry
from llmguide.families.text import TextFamily
from llmguide.studies.ranges import space_of
from llmguide.studies.spec import load
from llmguide.studies.tuned_file import _set, study_table
from llmguide.training.algorithm import algorithm_named
from llmguide.training.envs import ActingEnvs
from tests.promises.support import command
from tests.studies.support import stamps
from tests.support.workers import in_this_process

TASK = """
import gymnasium as gym

def make():
    return gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=20)

def won(obs, reward, terminated, info):
    return obs == 15
"""
FILE = """
envs = "tuned_task:make"
algos = "q"
seeds = [0, 1_000_001]
steps = 2k
evaluations = 4
eval_episodes = 4
success = "tuned_task:won"
tune_seeds = 2
q = { replay = 0 }

[space.q]
initial_q = [-1, 0.0, 1.0]
epsilon = false

[arms.plain]
planner = "none"

[arms.guided]
planner = "search"
q = { learning_rate = 0.5 }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "tuned_task.py").write_text(TASK)
    (folder / "s.toml").write_text(FILE)
    said = command(
        "tune", folder / "s.toml", "--out", folder / "out", "--trials", 6, "--workers", 2
    )
    assert "llmguide study" in said
    return folder


def trials(folder):
    with (folder / "trials.csv").open() as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


def test_each_arm_gets_the_same_trials_on_other_seeds_and_poor_ones_are_pruned(project):
    plain, guided = tomllib.loads((project / "out/tuned.toml").read_text())["tuned"]
    assert (plain["trials"], guided["trials"], plain["seeds"]) == (6, 6, [1_000_000, 1_000_002])
    assert [*plain["space"]] == ["learning_rate", "initial_epsilon", "initial_q"]
    assert [*guided["space"]] == ["initial_epsilon", "initial_q"]
    rows = [row for row in trials(project / "out") if row["arm"] == "plain"]
    pruned = [row for row in rows if row["state"] == "pruned"]
    assert {row["seeds"] for row in pruned} == {"1"}
    assert (plain["pruned"], plain["steps"]) == (len(pruned), 2000 * (12 - len(pruned)))
    best = max(
        (row for row in rows if row["state"] == "complete"), key=lambda row: float(row["area"])
    )
    assert (json.loads(best["values"]), rows[0]["values"]) == (plain["best"], "{}")
    assert plain["area"] > plain["untuned_area"]


@in_this_process()
def test_it_resumes_to_the_same_trials_with_other_workers(project, tmp_path):
    out = shutil.copytree(project, tmp_path / "copy") / "out"
    for file in [*sorted(out.glob("tuning/runs/*"))[::3], out / "tuned.toml", out / "trials.csv"]:
        file.unlink()
    kept = stamps(out / "tuning")
    llmguide.tune(out.parent / "s.toml", out, trials=6, workers=1)
    assert kept.items() < stamps(out / "tuning").items()
    assert trials(out) == trials(project / "out")


def test_the_tuned_file_runs_and_the_report_tells_of_the_tuning(project, tmp_path):
    out = shutil.copytree(project, tmp_path / "copy") / "out"
    summary = llmguide.study(out / "tuned.toml", out, workers=1)
    assert (summary.problems, summary.warnings) == ([], [])
    for record, group in zip(summary.view["tuning"], summary.groups.values(), strict=True):
        learner = group.runs[0]["settings"]["learner"]
        assert (learner | record["best"] | {"replay": 0}, record["edited"]) == (learner, False)
    assert "0.02 to 1, on a log scale" in (out / "report.html").read_text()

    table = tomllib.loads((out / "tuned.toml").read_text()) | {"folder": str(out.parent)}
    table["arms"]["plain"]["q"]["learning_rate"] = 0
    (warning,) = llmguide.study(table, out, workers=1).warnings
    assert "plain" in warning
    with pytest.raises(InputError, match="tuned already"):
        llmguide.tune(out / "tuned.toml", tmp_path / "again")
    (out / "tuned.toml").write_text("# My edits.")
    with pytest.raises(InputError, match="edited since"):
        llmguide.tune(out.parent / "s.toml", out)


@in_this_process()
def test_it_is_evaluated_on_no_layout_that_the_study_is(tmp_path, monkeypatch):
    from llmguide.envs.grid.layouts import layout_of
    from llmguide.envs.sources import create

    made, acting = [], ActingEnvs.__call__
    monkeypatch.setattr(
        ActingEnvs, "__call__", lambda *a, **k: made.append(acting(*a, **k)) or made[-1]
    )
    study = {"envs": "MiniGrid-DoorKey-8x8-v0", "steps": 16, "evaluations": 1, "eval_episodes": 60}
    llmguide.tune(study | {"tune_seeds": 1, "arms": {"a": {"planner": "none"}}}, tmp_path, trials=1)
    level = create(study["envs"]).unwrapped

    def layouts(seeds):
        return {(level.reset(seed=seed), layout_of(level))[1] for seed in seeds}

    (venv,) = made
    assert layouts(venv._pool.drawn.tolist()) & layouts(range(100)), "none had to be skipped"
    assert not layouts(venv._pool.seeds.tolist()) & layouts(range(100))


@pytest.mark.parametrize(
    "name", [*registry.ALGORITHMS, *(f"text {n}" for n in registry.TEXT_METHODS)]
)
def test_every_learner_has_a_space_whose_values_it_takes(name):
    entries = TextFamily().algorithms() if " " in name else registry.ALGORITHMS
    algorithm = algorithm_named(name.split()[-1], entries)
    (arm,) = load(
        {"envs": "MiniGrid-Empty-5x5-v0", "arms": {"a": {"planner": "none"}}}
    ).grid.arms.values()
    space = space_of(arm, algorithm)
    assert space
    for key, each in space.items():
        for value in each.extremes:
            spec = algorithm.spec("any", arm.options(algorithm, {key: value}))
            assert {**spec.options, **spec.options.get("settings", {})}[key] == value


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"lerning_rate": [0.1]}, "space.lerning_rate: .*Did you mean 'learning_rate'"),
        ({"n_epochs": {"low": 0, "high": 4}}, "space.n_epochs: .*whole number from 1"),
        ({"learning_rate": {"low": 0, "high": 1, "log": True}}, "with log above 0"),
        ({"learning_rate": {"min": 0, "high": 1}}, "Unknown key of the range"),
        ({"learning_rate": 0.1}, "must be a list of up to 100 choices"),
        ({"slip": [0, 0.1]}, "belongs to the task"),
        ([1], "must be a table"),
    ],
)
def test_a_bad_space_is_refused_before_any_run(space, message, tmp_path):
    study = {"envs": "MiniGrid-Empty-5x5-v0", "space": space, "arms": {"a": {"planner": "none"}}}
    with pytest.raises(InputError, match=message):
        llmguide.tune(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_arm_that_cleared_the_top_table_still_has_none_of_it(tmp_path):
    arms = {"clear": {"ppo": {}}, "own": {"gamma": 0.8}, "plain": {}}
    written = {"envs": "FrozenLake-v1", "planner": "none", "seeds": 1, "arms": arms}
    study = load(written | {"ppo": {"gamma": 0.9, "n_epochs": 2}})
    search = type("Found", (), {"best": type("Trial", (), {"values": {"n_steps": 8}})})
    _set(table := study_table(study, tmp_path), "clear", "ppo", search)
    expected = [cell.settings for cell in study.cells]
    expected[0]["learner"]["n_steps"] = 8
    assert [cell.settings for cell in load(table | {"folder": "."}).cells] == expected
