"""A report's figures are what their labels say."""

import csv
import json

import numpy as np
import pytest

import llmguide
from llmguide import InputError
from llmguide.studies import spec, stats
from llmguide.training.algorithm import algorithm_named
from llmguide.training.curve import Curve
from tests.shaping.test_success import LEDGE, Ledge, ledge_moves
from tests.support.workers import in_this_process
from tests.training.fast.support import Hooks

HERE = "tests.studies.test_labels"
OTHER = type(LEDGE)(int, ledge_moves, lambda cell: cell == 0)
SAME = type(LEDGE)(int, ledge_moves, lambda cell: cell > 3)
SMALL = {"algos": "q", "seeds": 2, "steps": 64, "evaluations": 2, "eval_episodes": 4, "n_envs": 2}
PLAIN = {"plain": {"planner": "none"}}


@pytest.fixture(autouse=True)
def _no_workers():
    with in_this_process():
        yield


def flagged():
    return Ledge(lambda cell: {"success": cell == 0} if cell in (0, 4) else {})


def on_the_left(obs, reward, terminated, info):
    return obs == 0


def guided(route="LEDGE", **more):
    return {"planner": "search", "abstraction": f"{HERE}:{route}", **more}


def study(folder, **keys):
    summary = llmguide.study({**SMALL, "arms": PLAIN, **keys}, folder, workers=1)
    assert not summary.problems
    rows = list(csv.DictReader((folder / "table.csv").read_text().splitlines()))
    return summary, rows, (folder / "report.html").read_text()


def labels(summary, metric, *envs):
    figure = summary.figure(metric, envs=envs or None)
    return [*(each.get_title() for each in figure.axes), figure.get_supylabel()]


@pytest.mark.parametrize("asked", [{"metric": "success"}, {"threshold": 0.5}])
def test_a_study_of_an_unknown_success_is_refused_before_it_starts(asked, tmp_path):
    with pytest.raises(InputError, match=r'in CartPole-v1.*metric = "return".*success'):
        study(tmp_path / "out", envs=["Taxi-v4", "CartPole-v1"], **asked)
    assert not (tmp_path / "out").exists()


def test_a_report_says_where_success_is_unknown_and_what_is_held_out(tmp_path):
    summary, (pole, grid), page = study(tmp_path, envs=["CartPole-v1", "BabyAI-GoToLocal-v0"])
    assert "CartPole-v1: Success is unknown" in page
    assert "BabyAI-GoToLocal-v0: Evaluation is on 4 held-out levels" in page
    assert (pole["final_success"], pole["solved"], pole["success_from"]) == ("", "", "unknown")
    assert (float(pole["area"]) > 1, pole["held_out"], grid["held_out"]) == (True, "False", "True")
    unknown = "CartPole\n(success unknown)"
    assert labels(summary, "success") == [unknown, "GoToLocal", "evaluation success"]
    assert labels(summary, "return", "GoToLocal") == ["GoToLocal", "held-out return"]


@pytest.mark.parametrize(
    ("env", "arm", "shared"),
    [
        ("Ledge", guided(), f"{HERE}:LEDGE"),
        ("flagged", guided(), "llmguide.success:flag"),
        ("flagged", guided(success=on_the_left), f"{HERE}:on_the_left"),
    ],
)
def test_every_arm_gets_the_same_test(env, arm, shared):
    loaded = spec.load({**SMALL, "envs": f"{HERE}:{env}", "arms": {**PLAIN, "guided": arm}})
    assert {cell.settings["options"]["success"] for cell in loaded.cells} == {shared}


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"a": guided(success="x"), "b": guided(success="y")}, "cannot differ in success"),
        ({"a": guided(success=lambda *step: True)}, "workers cannot import"),
    ],
)
def test_arms_whose_tests_differ_are_refused(arms, message):
    with pytest.raises(InputError, match=message):
        spec.load({**SMALL, "envs": f"{HERE}:Ledge", "arms": arms})


def test_the_goals_of_several_abstractions_must_agree(tmp_path):
    def problems(route):
        arms = {"a": guided(), "b": guided(route)}
        keys = {**SMALL, "envs": f"{HERE}:Ledge", "seeds": 1, "arms": arms}
        return [run["error"] for run in llmguide.study(keys, tmp_path, workers=1).problems]

    assert problems("SAME") == []
    assert ["Choose one for all" in error for error in problems("OTHER")] == [True, True]


def test_an_unguided_arm_is_judged_by_the_guided_ones_goal_and_old_runs_are_marked(tmp_path):
    _, rows, page = study(tmp_path, envs=f"{HERE}:Ledge", arms={**PLAIN, "guided": guided()})
    assert {row["success_from"] for row in rows} == {"the abstraction's goal"}
    assert "guessed" not in page
    assert "held-out" not in page
    for file in (tmp_path / "runs").iterdir():
        run = json.loads(file.read_text())
        del run["success_from"], run["held_out"]
        run["metrics"]["step"][-1] = 80
        file.write_text(json.dumps(run))
    summary = llmguide.report(tmp_path)
    assert "guessed from the reward" in (tmp_path / "report.html").read_text()
    assert "success guessed" in labels(summary, "success")[0]
    assert summary.figure("success").axes[0].get_xlim() == (0, 80)
    assert "step 80" in summary.notes[-1]


def test_every_curve_ends_at_the_budget_whatever_its_rollouts(tmp_path):
    arms = {f"n{size}": {"planner": "search", "ppo": {"n_steps": size}} for size in (64, 512)}
    keys = {"envs": "Taxi-v4", "algos": "ppo", "seeds": 1, "steps": 300, "metric": "return"}
    summary, _, _ = study(tmp_path, **keys, arms=arms, eval_episodes=1)
    short, long = (group.curves("return")[0] for group in summary.groups.values())
    assert (short[0], long[0]) == ([0, 256, 300], [0, 300])
    assert long[1][0] == long[1][1]  # Its first update would have needed 1,024 steps.


def test_the_last_update_before_the_budget_has_gamma():
    algorithm, seen = algorithm_named("a2c"), []
    run = algorithm.build(algorithm.spec("Taxi-v4", {"steps": 250, "planner": "search"}))
    run.callbacks.append(Hooks(end=lambda each: seen.append(each.model.rollout_buffer.gamma)))
    algorithm.learn([run], [Curve([250], 1)])
    assert seen == [0.99]


def test_an_area_lies_within_its_curve_wherever_that_starts():
    rng = np.random.default_rng(0)
    for _ in range(50):
        steps, values = np.sort(rng.choice(1000, 4, replace=False)), rng.uniform(-200, -100, 4)
        assert values.min() <= stats.area(steps, values, steps[-1]) <= values.max()
    assert stats.area([60, 100], [-200, -100], 100) == -180
