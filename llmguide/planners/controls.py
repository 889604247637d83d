"""Planners whose plans skip the critic on purpose, to show what checking is worth."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

from llmguide.core import BudgetError, Plan, Planner, PlanResult, Problem
from llmguide.planners.dialogue import Dialogue, Speaker
from llmguide.planners.repair import first_request


@dataclass(frozen=True)
class Unchecked:
    """The model's first whole plan, right or wrong."""

    speaker: Speaker

    def plan(self, problem: Problem) -> PlanResult:
        dialogue = Dialogue(self.speaker)
        try:
            _, steps = dialogue.ask(first_request(problem), problem, problem.initial)
        except BudgetError as error:
            return dialogue.result(str(error), "unchecked")
        plan = Plan(tuple(steps), problem.level)
        return dialogue.result(plan if steps else "the reply names no step", "unchecked")


@dataclass(frozen=True)
class Shuffled:
    """Another planner's steps in another order, where they have one."""

    inner: Planner
    seed: int

    def plan(self, problem: Problem) -> PlanResult:
        result = self.inner.plan(problem)
        if result.plan is None:
            return replace(result, control="shuffled")
        rng = random.Random(f"{self.seed}:{problem.fingerprint}")
        steps = list(result.plan.steps)
        while tuple(steps) == result.plan.steps and len(set(steps)) > 1:
            rng.shuffle(steps)
        return replace(result, plan=Plan(tuple(steps), result.plan.level), control="shuffled")
