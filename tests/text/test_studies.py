import csv

import pytest

import llmguide
from llmguide import InputError
from llmguide.studies.spec import load
from llmguide.studies.tables import learners_table
from llmguide.text import generate, write_data
from tests.studies.support import curves
from tests.support.workers import in_this_process
from tests.text.support import Corridor

OWN = "tests.text.support"
STUDY = {"envs": [f"{OWN}:Corridor"], "seeds": 1, "steps": 64, "evaluations": 2, "eval_episodes": 4}


@in_this_process()
def test_learners_run_in_a_study_and_replay_offline(tmp_path, tiny_model, mock_server):
    mock_server.script("go")
    write_data(tmp_path / "own.jsonl", generate(Corridor, 20))
    arm = {"model": tiny_model, "data": str(tmp_path / "own.jsonl"), "pretrain": 5, "cache": False}
    arms = {"own": {**arm, "prompted": {"model": "openai:any"}, "ppo": {"mode": "tokens"}}}
    study = {**STUDY, "algos": ["ILQL", "ppo", "prompted"], "metric": "score", "arms": arms}
    summary = llmguide.study(study, tmp_path / "first", workers=1)
    assert summary.problems == []
    header, row = learners_table(summary, "score")
    assert (header, row[-1]) == (["Score", "ILQL", "PPO", "Prompted"], "100")
    rows = list(csv.DictReader(curves(tmp_path / "first").splitlines()))
    assert [row["step"] for row in rows] == ["0", "32", "64"] * 3
    assert all(float(row["score"]) <= 100 for row in rows)
    assert "Learners by task" in (tmp_path / "first" / "report.html").read_text("utf-8")

    again = llmguide.study(study, tmp_path / "second", workers=1, replay=tmp_path / "first")
    assert (again.problems, len(mock_server.requests)) == ([], 3)
    assert curves(tmp_path / "second") == curves(tmp_path / "first")


def test_a_changed_data_file_is_another_run(tmp_path):
    settings = []
    for seed in (0, 1):
        write_data(tmp_path / "own.jsonl", generate(Corridor, 5, seed=seed))
        study = load({**STUDY, "arms": {"a": {"data": str(tmp_path / "own.jsonl")}}})
        settings.append(study.cells[0].settings)
    assert settings[0] != settings[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"envs": [f"{OWN}:Corridor", "CartPole-v1"]}, "separate study"),
        ({"algos": ["a2c"]}, "text learner"),
        ({"slip": 0.1}, "slip"),
        ({"arms": {"a": {"expectil": 0.9}}}, "arms.a: .*expectile"),
        ({"arms": {"a": {"ppo": {"epochs": 0}}}}, "arms.a: epochs"),
        ({"arms": {"a": {"judge": "fair"}}}, "judge must be"),
        ({"arms": {"a": {"planner": "search"}}}, "abstraction"),
        ({"algos": ["prompted"], "judge": "openai:any"}, "only one of"),
        ({"metric": "win_rate"}, "no win rate"),
        ({"envs": ["CartPole-v1"], "planner": "none", "mode": "tokens"}, "mode"),
    ],
)
def test_a_mistake_is_found_before_any_run(changes, message):
    with pytest.raises(InputError, match=message):
        load({**STUDY, "arms": {"a": {}}, **changes})
