"""Shortens plans that already reach the goal."""

from __future__ import annotations

from collections.abc import Sequence

from llmguide.core import CheckedPlan, Problem, State, Violation
from llmguide.critics import PlanCritic

_LONGEST_DETOUR = 3


def checked_plan(problem: Problem, steps: Sequence[str]) -> CheckedPlan | None:
    """The critic's verdict, without the cost of wording an objection to an illegal step."""
    state = problem.initial
    for step in steps:
        state = problem.apply(state, step)
        if isinstance(state, Violation):
            return None
    verdict = PlanCritic().check(problem, steps) if problem.is_goal(state) else None
    return verdict if isinstance(verdict, CheckedPlan) else None


def without_loops(problem: Problem, steps: Sequence[str]) -> list[str]:
    """Legal `steps`, less each stretch that returns to an earlier state."""
    state = problem.initial
    states: list[State] = [state]
    kept: list[str] = []
    for step in steps:
        state = problem.apply(state, step)
        if state in states:
            back = states.index(state)
            del states[back + 1 :], kept[back:]
        else:
            states.append(state)
            kept.append(step)
    return kept


def without_detours(problem: Problem, plan: CheckedPlan) -> CheckedPlan:
    """`plan`, less each short run of steps that the critic does not miss."""
    for length in range(_LONGEST_DETOUR, 0, -1):
        for start in reversed(range(len(plan.steps) - length)):
            plan = checked_plan(problem, plan.steps[:start] + plan.steps[start + length :]) or plan
    return plan
