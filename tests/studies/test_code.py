"""A study and the user's code: edits to it, and exits from it."""

import os
import shutil
import sys

import pytest

import llmguide
from llmguide import InputError
from llmguide.studies.runner import forecast
from tests.studies.support import as_toml, stamps
from tests.support.workers import in_this_process

QUICK = {"algos": "q", "seeds": 1, "steps": 16, "evaluations": 1, "eval_episodes": 1, "n_envs": 1}
QUICK |= {"metric": "return", "success": "won", "arms": {"a": {"planner": "none"}}}
ENV = """
import os, runpy, sys
import gymnasium as gym

class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        {build}

    def reset(self, seed=None, options=None):
        {reset}
        return 0, {{}}

    def step(self, action):
        {step}
        return 1, pay, True, False, {{"won": True}}
"""


def env(build="pass", reset="pass", step="pay = 1"):
    return ENV.format(build=build, reset=reset, step=step)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # It would miss an edit within a second.
    monkeypatch.setattr(sys.modules[llmguide.report.__module__], "_write", lambda *_: None)


def project(folder, envs, files):
    for name, text in {**files, "study.toml": as_toml(QUICK | {"envs": envs})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def returns(folder):
    summary = llmguide.study(folder / "study.toml", folder / "out", workers=1)
    assert summary.problems == []
    return [group.finals("return")[0] for group in summary.groups.values()]


REGISTERS = "import gymnasium\ngymnasium.register('Paid-v0', 'game.env:Env')"
RUNS_A_FILE = "pay = runpy.run_path(os.path.dirname(__file__) + '/rules.py')['pay']"


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize(
    ("name", "files", "rules"),
    [
        ("task:Env", {"task.py": env(step="from rules import pay")}, "rules.py"),
        ("task:Env", {"task.py": env(step=RUNS_A_FILE)}, "rules.py"),
        (
            "game:Paid-v0",
            {
                "game/__init__.py": REGISTERS,
                "game/env.py": "from .a.rules import pay" + env(step=""),
            },
            "game/a/rules.py",
        ),
    ],
)
@in_this_process()
def test_an_edit_makes_runs_stale_and_nothing_else_does(tmp_path, name, files, rules):
    folder = project(tmp_path / "first", name, {**files, rules: "pay = 1\n", "other.py": ""})
    assert returns(folder) == [1]
    before, folder = stamps(folder / "out"), shutil.copytree(folder, tmp_path / "copy")
    (folder / rules).write_bytes(b"pay = 1\r\n")
    (folder / "other.py").write_text("unused = 1")
    assert (returns(folder), stamps(folder / "out")) == ([1], before)

    (folder / rules).write_text("pay = 5\n")
    (problem,) = llmguide.report(folder / "out").problems
    assert problem["error"] == f"It is stale: {folder / rules} has changed since it was run."
    assert "to do: 1 of 1" in forecast(folder / "study.toml", folder / "out")
    assert returns(folder) == [5]

    (folder / rules).write_text("pay = 1\n")
    both = stamps(folder / "out")
    assert (returns(folder), stamps(folder / "out"), len(both)) == ([1], both, 2)

    shutil.rmtree(tmp_path / "first")
    assert llmguide.report((folder / "out").rename(tmp_path / "alone")).problems == []


@in_this_process()
def test_a_plain_id_that_another_envs_module_registers(tmp_path):
    task = env(step="from rules import pay") + "gym.register('Beside-v0', Env)"
    project(tmp_path, ["task:Env", "Beside-v0"], {"task.py": task, "rules.py": "pay = 1"})
    assert returns(tmp_path) == [1, 1]
    (tmp_path / "rules.py").write_text("pay = 2")
    assert len(llmguide.report(tmp_path / "out").problems) == 2


@in_this_process()
def test_an_edit_while_a_run_trains_is_noticed(tmp_path):
    step = "import rules; pay = rules.pay; open(rules.__file__, 'w').write('pay = 2')"
    project(tmp_path, "task:Env", {"task.py": env(step=step), "rules.py": "pay = 1"})
    (problem,) = llmguide.study(tmp_path / "study.toml", tmp_path / "out").problems
    assert "stale" in problem["error"]


@pytest.mark.parametrize("place", ["import", "build", "reset", "step"])
@in_this_process()
def test_an_env_that_exits_fails_alone(tmp_path, place):
    quits = env() + "sys.exit(0)" if place == "import" else env(**{place: "sys.exit(0)"})
    project(tmp_path, ["quits:Env", "task:Env"], {"quits.py": quits, "task.py": env()})
    summary = llmguide.study(tmp_path / "study.toml", tmp_path / "out")
    assert [(p["env"], "called sys.exit(0)" in p["error"]) for p in summary.problems] == [
        ("quits:Env", True)
    ]
    assert len(summary.groups["task:Env", "q", "a"].runs) == 1
    (tmp_path / "quits.py").write_text(env(step="pay = 3"))
    assert returns(tmp_path) == [3, 1]


@in_this_process()
def test_a_study_of_only_such_envs_is_refused(tmp_path):
    project(tmp_path, "quits:Env", {"quits.py": "raise SystemExit('no licence')"})
    with pytest.raises(InputError, match=r"quits:Env cannot be built.*exit\('no licence'\)"):
        forecast(tmp_path / "study.toml", tmp_path / "out")


def test_a_crash_on_import_spares_the_study(tmp_path, monkeypatch):
    monkeypatch.setattr("llmguide.studies.pool.RETRIES", 0)
    crashes = f"import os\nif os.getpid() != {os.getpid()}:\n    os._exit(0)"
    project(tmp_path, ["crashes:Env", "Taxi-v4"], {"crashes.py": crashes})
    said = forecast(tmp_path / "study.toml", tmp_path / "out")
    assert "to do: 1 of 1" in said
    assert "crashes:Env cannot be run. Its worker died" in said
