import dataclasses

import crafter
import gymnasium as gym
import pytest

import llmguide
from llmguide.abstractions.crafter.problems import GoalProblem, Holdings, OrderProblem
from llmguide.core import CheckedPlan, Plan
from llmguide.critics import PlanCritic
from llmguide.shaping.crafter import audit as crafter_checks

TABLE = ("collect 3 wood", "place table")


def verdict(problem, *steps):
    return PlanCritic().check(problem, Plan(steps))


@pytest.mark.parametrize("goal", crafter.constants.achievements)
def test_search_plans_every_achievement(goal):
    result = llmguide.make_planner("search").plan(GoalProblem(goal))
    assert result.checked
    assert result.plan.steps[-1] == goal.replace("_", " ")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (("collect wood", "place table"), "needs 2 wood, has 1"),
        (("collect stone",), "needs a wood pickaxe"),
        (("collect wood", "make wood pickaxe"), "needs a table, and none has been placed"),
        ((*TABLE, "collect wood", "make wood sword"), "needs a table nearby, and is away from it"),
        (("collect 10 wood",), "has 9 wood, and can hold no more"),
        (("go to furnace",), "no furnace has been placed"),
        (("eat plant",), "needs a plant, and none has been placed"),
        (("fly",), "Crafter has no such step"),
    ],
)
def test_the_critic_says_what_is_missing(steps, reason):
    rejection = verdict(GoalProblem("collect_diamond"), *steps)
    assert (rejection.step, rejection.reason) == (len(steps), reason)


def test_iron_tools_need_the_table_and_the_furnace_together():
    start = ("collect 7 wood", "place table", "make wood pickaxe", "collect 5 stone", "go to table")
    start += ("make stone pickaxe", "collect coal", "collect iron")
    problem, end = GoalProblem("make_iron_pickaxe"), "make iron pickaxe"
    assert "table nearby" in verdict(problem, *start, "place furnace", end).reason
    assert "furnace nearby" in verdict(problem, *start, "place furnace", "go to table", end).reason
    assert isinstance(verdict(problem, *start, "go to table", "place furnace", end), CheckedPlan)


def test_the_rules_come_from_the_packages_data(monkeypatch):
    monkeypatch.setitem(crafter.constants.place["table"]["uses"], "wood", 5)
    assert verdict(GoalProblem("place_table"), *TABLE).reason == "needs 5 wood, has 3"


def test_an_order_has_each_achievement_once_and_after_what_it_needs():
    problem = OrderProblem()
    steps = llmguide.make_planner("uniform").plan(problem).plan.steps
    assert sorted(steps) == sorted(n.replace("_", " ") for n in crafter.constants.achievements)
    assert verdict(problem, "place table").reason == 'needs "collect wood" first'
    assert verdict(problem, *steps[:-1]).kind == "short"


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("craft a wooden pickaxe", "make wood pickaxe"),
        ("chop three trees", "collect 3 wood"),
        ("mine stone x4", "collect 4 stone"),
        ("return to the crafting table", "go to table"),
        ("collect_diamond", "collect diamond"),
        ("look around", None),
    ],
)
def test_replies_are_read_as_models_write_them(text, step):
    problem = GoalProblem("collect_diamond")
    assert problem.read(problem.initial, text) == step


@pytest.mark.parametrize("goal", [None, "make_iron_sword"])
def test_real_transitions_agree_with_the_model(goal):
    env = gym.make("llmguide/CrafterSymbolic-v0", goal=goal)
    found = llmguide.audit(env, shaping="map", steps=1000, plans=6)
    assert found.ok, found
    assert found.plans_carried_out >= (2 if goal else 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"uses": {"wood": 1, "coal": 1}}, "the game allows"),
        ({"gives": {"wood_sword": 2}}, "and the model says 2"),
    ],
)
def test_that_check_finds_a_wrong_recipe(change, words, monkeypatch):
    def mistaken(goal):
        problem = GoalProblem(goal)
        steps = problem.tree.steps
        steps["make_wood_sword"] = dataclasses.replace(steps["make_wood_sword"], **change)
        return problem

    monkeypatch.setattr(crafter_checks, "GoalProblem", mistaken)
    found = llmguide.audit(gym.make("llmguide/CrafterSymbolic-v0"), steps=4000, plans=2)
    assert [finding.kind for finding in found.findings] == ["transition"]
    assert words in found.findings[0].example


def test_and_a_step_that_the_game_refused():
    problem = GoalProblem("collect_wood")
    at_table = Holdings((1,) * len(problem.initial.items), ("table",), (("table",),))
    still = crafter_checks.Moment(at_table, (0,) * 22, False)
    found = crafter_checks.disagreements(problem, still, "make_wood_sword", still)
    assert list(found) == ['the model allows "make wood sword", and the game does not']
