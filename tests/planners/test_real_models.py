"""The planners with SmolLM2, in this process and behind llama.cpp."""

import pytest

from llmguide import make_planner
from llmguide.abstractions.crafter.problems import GoalProblem
from llmguide.critics import replay
from tests.support.levels import DOORKEY, grounded


@pytest.mark.parametrize(
    "name", [DOORKEY, "BabyAI-GoToLocal-v0", "BabyAI-PutNextLocal-v0", "BabyAI-UnlockToUnlock-v0"]
)
def test_the_default_model_plans(name):
    level, problem = grounded(name, 1)
    result = make_planner(cache=False).plan(problem)
    assert (result.source, result.cost.calls) == ("model", result.nodes)
    assert replay(level, problem.refine(result.plan)) > 0


def test_the_default_model_plans_in_crafter():
    result = make_planner(cache=False).plan(GoalProblem("make_stone_pickaxe"))
    assert (result.source, result.checked) == ("model", True)


def test_stored_replies_never_count_as_live_ones(tmp_path):
    _, problem = grounded(DOORKEY)
    transcript = tmp_path / "replies.jsonl"
    live = make_planner(transcript=transcript).plan(problem)
    cached, replayed = (
        make_planner(*spec).plan(problem) for spec in ([], [f"replay:{transcript}"])
    )
    assert [each.source for each in (live, cached, replayed)] == ["model", "cache", "replay"]
    assert live.plan == cached.plan == replayed.plan
    assert cached.cost.calls == replayed.cost.calls == 0
    assert cached.cost.reused == replayed.cost.reused == live.cost.calls


@pytest.mark.parametrize("strategy", ["guided", "stepwise", "repair", "unchecked", "shuffled"])
def test_every_strategy_with_a_chat_only_server(strategy, llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    level, problem = grounded("MiniGrid-LavaGapS5-v0")
    result = make_planner("openai:smol", strategy=strategy, reply_tokens=60).plan(problem)
    assert result.source == "model"
    assert result.cost.calls >= 1
    assert result.cost.prompt_tokens > 100
    assert replay(level, problem.refine(result.plan)) > 0


def test_guided_search_with_a_chat_only_server_takes_several_steps(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    level, problem = grounded(DOORKEY)
    result = make_planner("openai:smol", reply_tokens=60).plan(problem)
    assert result.cost.calls >= 3
    assert replay(level, problem.refine(result.plan)) > 0


def test_medics_loop_with_a_chat_only_server_keeps_its_budget(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    planner = make_planner(
        "openai:smol",
        strategy="stepwise",
        level="actions",
        max_steps=2,
        max_tries=2,
        reply_tokens=30,
    )
    result = planner.plan(grounded(DOORKEY)[1])
    assert result.plan is None
    assert 2 <= result.cost.calls <= 4
