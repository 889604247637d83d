"""The commands, on PDDL files and on a user's own module."""

import csv
import json
import sys

import gymnasium as gym
import pytest

from tests.support.tasks import DOMAIN, PROBLEM

MODULE = """
from tests.support.tasks import by_functions, hall

env, model, wrong = hall, by_functions(), by_functions(goal_reward=9)
"""
STUDY = """
envs = "{0}:env"
abstraction = "{0}:model"
algos = "q"
seeds = 1
steps = 3000
evaluations = 2
eval_episodes = 5
[arms.unguided]
planner = "none"
[arms.guided]
planner = "search"
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "d.pddl").write_text(DOMAIN)
    (tmp_path / "p.pddl").write_text(PROBLEM)
    return "d.pddl", "p.pddl"


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_task.py").write_text(MODULE)
    yield "my_task"
    sys.modules.pop("my_task", None)


def test_plan_and_check_pddl(run, files, tmp_path):
    code, out, _ = run("plan", *files, "--planner", "search", "--json")
    actions = json.loads(out)["actions"]
    assert (code, actions) == (0, ["(take brass)", "(unlock gate brass)"])
    for steps, expected, said in (
        (actions, 0, "Valid: 2 steps, cost 2."),
        (["; first", actions[1]], 1, "step 1 (unlock gate brass), on line 2, fails: it needs"),
        ([], 1, "short of the goal, which needs (open gate)"),
        (["(take"], 2, "plan.txt, line 1"),
    ):
        (tmp_path / "plan.txt").write_text("\n".join(steps))
        code, out, err = run("check", *files, "plan.txt")
        assert (code, said in out + err) == (expected, True)
        assert (
            code == 2 or json.loads(run("check", *files, "plan.txt", "--json")[1])["valid"] != code
        )


def test_pddl_faults_on_the_command_line(run, files, tmp_path):
    code, _, err = run("plan", *files, "--planner", "search", "--max-nodes", 1)
    assert (code, "budget" in err) == (1, True)
    assert run("plan", files[0], "--planner", "search")[0] == 2
    (tmp_path / "d.pddl").write_text(DOMAIN.replace("(open ?d)", "(opn ?d)"))
    code, _, err = run("plan", *files, "--planner", "search")
    assert (code, err.startswith("Error: d.pddl, line 13")) == (2, True)


def test_plan_a_table(run):
    record = json.loads(run("plan", "taxi-v4", "--seed", 3, "--planner", "search", "--json")[1])
    env = gym.make("Taxi-v4")
    env.reset(seed=3)
    assert sum(env.step(action)[1] for action in record["actions"]) == record["reward"] > 0
    code, out, _ = run("plan", "FrozenLake-v1", "--planner", "search")
    assert (code, "not replayed" in out) == (0, True)


def test_the_default_model_plans_a_world(run):
    code, out, _ = run("plan", "llmguide/Mario-v0", "--json")
    assert (code, json.loads(out)["source"]) == (0, "model")


def test_a_server_plans_pddl(run, files, mock_server):
    mock_server.script("1. take(brass)", "(unlock gate brass)")
    assert run("plan", *files, "--planner", "openai:any")[0] == 0


def test_a_users_module(run, module):
    env, model = f"{module}:env", ["--abstraction", f"{module}:model"]
    assert "real env pays 1.000" in run("plan", env, *model, "--planner", "search")[1]
    assert run("train", env, *model, "--planner", "search", "--algo", "q", "--steps", "2k")[0] == 0
    assert run("audit", env, *model, "--steps", 500)[0] == 0
    code, _, err = run("audit", env, *model, "--steps", 500, "--success", "won")
    assert (code, "success='won' names an info key" in err) == (2, True)
    code, out, _ = run("audit", env, "--abstraction", f"{module}:wrong", "--steps", 500, "--json")
    assert (code, json.loads(out)["findings"][0]["kind"]) == (1, "loitering")
    for arguments, said in (([env], "FromRollouts"), ([f"{module}:evn"], "Did you mean 'env'")):
        code, _, err = run("plan", *arguments, "--planner", "search")
        assert (code, said in err) == (2, True)


def test_a_study_finds_the_module_beside_it_and_notices_an_edit(run, module, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    (tmp_path / f"{module}.py").rename(folder / f"{module}.py")
    (folder / "study.toml").write_text(STUDY.format(module))
    assert run("study", folder / "study.toml", "--workers", 1)[0] == 0
    rows = list(csv.DictReader((tmp_path / "study" / "curves.csv").read_text().splitlines()))
    assert (rows[-1]["arm"], rows[-1]["success"]) == ("guided", "1.0")
    assert "to do: 0 of 2" in run("study", folder / "study.toml", "--dry-run")[1]
    (folder / f"{module}.py").write_text(MODULE + "# An edit.")
    assert "to do: 2 of 2" in run("study", folder / "study.toml", "--dry-run")[1]
