"""Checks a plan by simulating it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from llmguide.core import (
    CheckedPlan,
    InputError,
    Level,
    Plan,
    Problem,
    Refinable,
    Rejection,
    State,
    Violation,
)


def at_level(problem: Problem, level: Level) -> Problem:
    """`problem`, with steps of the given level."""
    if problem.level == level:
        return problem
    if level == "actions" and isinstance(problem, Refinable):
        return problem.in_actions()
    raise InputError(f"This problem has no plans in {level}. Use level={problem.level!r}.")


class PlanCritic:
    """Checks plans by simulating them in their problem. Nothing else makes a `CheckedPlan`."""

    def check(self, problem: Problem, plan: Plan | Sequence[str]) -> CheckedPlan | Rejection:
        """The plan as a `CheckedPlan`, or the first objection to it.

        A plan is rejected at its first illegal step, at a step that returns to an earlier state,
        at a step after the goal, or after its last step if that is short of the goal. A problem
        that `allows_detours`, as PDDL does, is spared the second and third.

        Args:
            problem: The problem to solve, as an abstraction's `ground` or `read_pddl` gives it.
            plan: A `Plan`, or a list of steps in the problem's own words.
        """
        if isinstance(plan, str):
            raise InputError(f"A plan is a list of steps, not one string: try [{plan!r}].")
        level, steps = (plan.level, plan.steps) if isinstance(plan, Plan) else (problem.level, plan)
        given = Plan(tuple(steps), level)
        verdict = self._simulate(at_level(problem, level), given.steps)
        vars(verdict)["about"] = problem, given
        return verdict

    def _simulate(self, problem: Problem, steps: tuple[str, ...]) -> CheckedPlan | Rejection:
        state = problem.initial
        visited, strict = {state: 0}, not getattr(problem, "allows_detours", False)
        for number, action in enumerate(steps, 1):
            if strict and problem.is_goal(state):
                return Rejection("extra", number, action, "the goal is already reached", ())
            following = self.step(problem, state, number, action)
            if isinstance(following, Rejection):
                return following
            if strict and following in visited:
                when = f"after step {visited[following]}" if visited[following] else "at the start"
                reason = f"it is a loop, and leaves things as they were {when}"
                return self._rejection("loop", problem, state, number, action, reason)
            state = following
            visited[state] = number
        if not problem.is_goal(state):
            reason = "the plan stops short of the goal"
            if hasattr(problem, "unmet_goals"):
                reason += f", which needs {' and '.join(problem.unmet_goals(state))}"
            return self._rejection("short", problem, state, len(steps) + 1, None, reason)
        return CheckedPlan(steps, problem.level, fingerprint=problem.fingerprint)

    def step(self, problem: Problem, state: State, number: int, action: str) -> State | Rejection:
        """Check only that one step is legal, and return the state after it, or the objection.

        Args:
            problem: The problem that the step is taken in.
            state: The problem's state before the step.
            number: The step's place in its plan, from 1. An objection names it.
            action: The step, in the problem's own words.
        """
        following = problem.apply(state, action)
        if isinstance(following, Violation):
            return self._rejection("illegal", problem, state, number, action, following.reason)
        return following

    @staticmethod
    def _rejection(
        kind: Literal["illegal", "loop", "short"],
        problem: Problem,
        state: State,
        number: int,
        action: str | None,
        reason: str,
    ) -> Rejection:
        return Rejection(kind, number, action, reason, tuple(problem.actions(state)))
