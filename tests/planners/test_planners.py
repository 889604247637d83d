"""Each strategy against scripted models."""

import pytest

from llmguide import InputError, ModelError, make_planner
from llmguide.core import CheckedPlan, Completion
from llmguide.critics import PlanCritic
from tests.support.fakes import Liking, Scripted
from tests.support.levels import DOORKEY, KEY_PLAN, drawn, grounded

PICK, OPEN, GO = KEY_PLAN
DROP = "drop the yellow key"
CHATTING = ["guided", "stepwise", "repair", "unchecked", "shuffled"]


def plan(model, name=DOORKEY, seed=0, **options):
    return make_planner(model, **options).plan(grounded(name, seed)[1])


def objections(result):
    return [event.text for event in result.transcript if event.speaker == "critic"]


def test_the_models_scores_steer_the_search():
    good, bad = plan(Liking("goal", "open", "pick")), plan(Liking("drop", "pick"))
    assert good.plan.steps == bad.plan.steps == KEY_PLAN
    assert (good.source, good.nodes, good.cost.calls) == ("model", 3, 3)
    assert bad.nodes > good.nodes
    assert objections(good)[0] == 'Not "go to the goal": the goal is behind the yellow door.'


def test_the_model_decides_between_valid_plans():
    _, problem = drawn("######", "#r.R.#", "#.>#*#", "#b.B.#", "######")
    for colour in ("red", "blue"):
        result = make_planner(Liking("goal", "open", f"up the {colour}")).plan(problem)
        assert result.plan.steps[0] == f"pick up the {colour} key"


def test_detours_are_cut_from_a_models_plan():
    _, problem = drawn("#####", "#>.*#", "#o..#", "#####")
    assert make_planner(Liking("pick", "goal")).plan(problem).plan.steps == (GO,)


@pytest.mark.parametrize("spec", ["search", "uniform"])
def test_model_free_search_says_what_it_is(spec):
    result = plan(spec)
    assert (result.plan.steps, result.source, result.cost.calls) == (KEY_PLAN, spec, 0)
    assert "budget of 2 nodes" in plan(spec, max_nodes=2).failure
    assert "no sequence" in make_planner(spec).plan(drawn("#####", "#>R*#", "#####")[1]).failure


def test_search_in_env_actions():
    result = plan("uniform", "MiniGrid-LavaGapS5-v0", level="actions")
    assert (result.plan.level, len(result.plan.steps)) == ("actions", 6)


def test_stepwise_retries_with_the_objection_and_cuts_loops():
    model = Scripted(GO, "hmm", PICK, DROP, PICK, OPEN, GO)
    result = plan(model, strategy="stepwise")
    assert (result.plan.steps, result.cost.calls) == (KEY_PLAN, 7)
    retry = model.chats[1][-1]["content"]
    assert "behind the yellow door" in retry
    assert f"Legal there: {PICK}" in retry
    assert f"Your last step: {PICK}" in model.chats[3][-1]["content"]


@pytest.mark.parametrize(
    ("level", "replies", "calls"),
    [
        ("actions", ["turn left"], 30),
        ("actions", ["pick up"], 10),
        ("subgoals", [PICK, DROP] * 15, 20),
        ("subgoals", [GO], 5),
    ],
)
def test_stepwise_keeps_medics_budgets(level, replies, calls):
    result = plan(Scripted(*replies), strategy="stepwise", level=level)
    assert (result.plan, result.cost.calls) == (None, calls)


def test_repair_feeds_each_objection_back():
    model = Scripted(GO, f"{PICK}\n{OPEN}", "no idea", "\n".join(KEY_PLAN))
    result = plan(model, strategy="repair")
    assert (result.plan.steps, result.cost.calls) == (KEY_PLAN, 4)
    assert "stops short" in model.chats[2][-1]["content"]
    assert plan(Scripted(GO), strategy="repair", max_tries=2).cost.calls == 2


def test_the_controls_skip_the_critic_and_say_so():
    unchecked = plan(Scripted(f"{GO}\n{PICK}"), strategy="unchecked")
    assert (unchecked.plan.steps, unchecked.control) == ((GO, PICK), "unchecked")
    orders = set()
    for seed in range(10):
        shuffled = make_planner("search", strategy="shuffled", seed=seed).plan(grounded(DOORKEY)[1])
        assert (shuffled.control, shuffled.source) == ("shuffled", "search")
        assert (shuffled.checked, unchecked.checked) == (False, False)
        assert sorted(shuffled.plan.steps) == sorted(KEY_PLAN)
        orders.add(shuffled.plan.steps)
    assert len(orders) > 1
    assert KEY_PLAN not in orders


@pytest.mark.parametrize("strategy", CHATTING)
def test_a_useless_model_gets_no_plan_to_its_name(strategy):
    assert plan(Scripted("banana"), strategy=strategy).plan is None
    with pytest.raises(ModelError, match="empty reply"):
        plan(Scripted(" \n"), strategy=strategy)
    with pytest.raises(ModelError, match=r"cut off at 256 tokens.*reply_tokens"):
        plan(Scripted(Completion("<think>First I", cut_off=True)), strategy=strategy)


@pytest.mark.parametrize("strategy", CHATTING)
def test_a_spent_cap_ends_the_attempt(strategy):
    result = plan(Scripted(PICK), strategy=strategy, max_calls=int(strategy != "unchecked"))
    assert result.plan is None
    assert "max_calls" in result.failure


@pytest.mark.parametrize(
    "name", ["BabyAI-UnlockPickup-v0", "BabyAI-KeyInBox-v0", "BabyAI-GoToLocal-v0"]
)
def test_plans_carry_over_to_levels_with_other_colours(name):
    model = Liking("door", "go to", "key")
    planner, results = make_planner(model, max_nodes=500), []
    for seed in range(60):
        _, problem = grounded(name, seed)
        results.append(planner.plan(problem))
        assert PlanCritic().check(problem, results[-1].plan.steps) == results[-1].plan
    reused = [result for result in results if result.source == "library"]
    assert len(reused) >= 57
    assert len({result.plan.steps for result in reused}) > 3
    assert sum(result.cost.calls for result in results) == len(model.prompts)


def test_the_library_is_checked_and_can_be_turned_off():
    planner = make_planner(Liking("goal", "open", "pick"))
    names = ("MiniGrid-Empty-5x5-v0", DOORKEY, "MiniGrid-DoorKey-5x5-v0", "MiniGrid-LavaGapS5-v0")
    results = [planner.plan(grounded(name)[1]) for name in names]
    assert [result.source for result in results] == ["model", "model", "library", "library"]
    assert all(isinstance(result.plan, CheckedPlan) for result in results)
    planner = make_planner(Liking("goal"), reuse=False)
    assert {planner.plan(grounded(DOORKEY)[1]).source for _ in range(2)} == {"model"}


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("serach", {}, "Did you mean 'search'"),
        ("opnai:gpt", {}, "Did you mean 'openai'"),
        ("search", {"strategy": "stepwize"}, "Did you mean 'stepwise'"),
        ("search", {"strategy": "repair"}, "needs a model"),
        ("search", {"max_nodes": 0}, "max_nodes must be"),
        ("search", {"max_call": 3}, "Did you mean 'max_calls'"),
        ("search", {"level": "actions"}, "no rules for plans in actions"),
    ],
)
def test_bad_options(spec, options, message):
    with pytest.raises(InputError, match=message):
        plan(spec, **options)
