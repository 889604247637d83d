import csv
import math

import pytest
from stable_baselines3 import A2C

import llmguide
from llmguide import InputError
from llmguide.training.crafter.cnn import TileCNN
from llmguide.training.episodes import Episodes
from tests.support.workers import in_this_process

SYMBOLS = "llmguide/CrafterSymbolic-v0"
STUDY = {"envs": SYMBOLS, "seeds": 2, "steps": 5000, "evaluations": 1, "eval_episodes": 2}


def test_the_score_is_the_geometric_mean_over_episodes_that_ended_in_time():
    log, own = Episodes(), {"task_return": 0, "success": None, "success_from": None}
    with pytest.raises(InputError, match="no score"):
        log.score()
    for step, counts in ((5, (3, 0, 0)), (10, (1, 1, 0)), (11, (0, 0, 9))):
        log.add(step, {"llmguide": own, "achievements": dict(zip("abc", counts, strict=True))})
    assert log.achievement_rates(10) == {"a": 100, "b": 50, "c": 0}
    assert log.score(10) == pytest.approx((101 * 51 * 1) ** (1 / 3) - 1)


@in_this_process()
def test_a_study_reports_scores_and_names_what_each_potential_reads(tmp_path):
    arms = {"none": {"planner": "none"}, "seen": {}, "all": {"shaping": "map"}}
    arms["goal"] = {"goal": "place_table"}
    llmguide.study({**STUDY, "planner": "search", "arms": arms}, tmp_path, workers=1)
    rows = list(csv.DictReader((tmp_path / "achievements.csv").open()))
    assert [row["arm"] for row in rows] == ["none", "none", "seen", "seen", "all", "all"]
    for row in rows:
        rates = [float(rate) for rate in list(row.values())[5:]]
        assert len(rates) == 22
        assert (
            0
            < float(row["score"])
            == pytest.approx(math.prod(1 + r for r in rates) ** (1 / 22) - 1)
        )
    page = (tmp_path / "report.html").read_text()
    assert "the whole map" in page
    assert "the part of the map seen so far" in page
    assert (tmp_path / "achievements.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_goal_stops_a_study_before_it_starts(tmp_path):
    with pytest.raises(InputError, match=r"goal: .*Did you mean 'collect_iron'"):
        llmguide.study({**STUDY, "arms": {"a": {"goal": "colect_iron"}}}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("signal", [False, True])
def test_pixels_train_a_cnn_that_plain_sb3_loads(signal, tmp_path):
    options = {"planner": "search", "subgoal_obs": signal}
    run = llmguide.train("llmguide/Crafter-v0", "a2c", 32, n_envs=2, out=tmp_path, **options)
    model = A2C.load(tmp_path / "model.zip")
    assert isinstance(model.policy.features_extractor, TileCNN)
    obs, _ = llmguide.make("llmguide/Crafter-v0", **options).reset(seed=0)
    assert (
        model.predict(obs, deterministic=True)[0] == run.model.predict(obs, deterministic=True)[0]
    )
    assert -1 < run.evaluate(1)["return"] < 22
