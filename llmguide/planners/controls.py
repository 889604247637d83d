"""Planners whose plans skip the critic on purpose, to show what checking is worth."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

from llmguide.core import Plan, Planner, PlanResult, Problem
from llmguide.planners.dialogue import Dialogue, PlanningModel
from llmguide.planners.repair import first_request


@dataclass(frozen=True)
class Unchecked:
    """The model's first whole plan, right or wrong."""

    planning_model: PlanningModel

    def plan(self, problem: Problem) -> PlanResult:
        return replace(
            Dialogue(self.planning_model).attempt(self._ask, problem), control="unchecked"
        )

    @staticmethod
    def _ask(problem: Problem, dialogue: Dialogue) -> Plan | str:
        _, steps = dialogue.ask(first_request(problem), problem, problem.initial)
        return Plan(tuple(steps), problem.level) if steps else "the reply names no step"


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
