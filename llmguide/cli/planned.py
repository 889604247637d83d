"""One level, planned and checked twice, as the commands report it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from llmguide.abstractions import abstraction_of
from llmguide.abstractions.grid.quiet import quiet
from llmguide.core import Planner, PlanResult, Rejection
from llmguide.critics import PlanCritic, replay
from llmguide.envs.registry import create
from llmguide.planners.prompts import numbered
from llmguide.shaping.guide import source_of
from llmguide.shaping.legs import compile_legs


@dataclass
class Planned:
    level: Any
    seed: int
    result: PlanResult
    failure: str = ""
    subgoals: tuple[str, ...] = ()
    actions: tuple[int, ...] = ()
    reward: float | None = None

    def record(self) -> dict[str, Any]:
        result, cost = self.result, self.result.cost
        return {
            "valid": not self.failure,
            "source": result.source,
            "control": result.control or None,
            "subgoals": self.subgoals,
            "actions": self.actions,
            "model_calls": cost.calls,
            "stored_replies": cost.reused,
            "tokens": cost.tokens,
            "model_seconds": round(cost.seconds, 3),
            "nodes": result.nodes,
            "reward": self.reward,
            "failure": self.failure or None,
            "seed": self.seed,
            "mission": self.level.mission,
        }

    def lines(self) -> list[str]:
        result = self.result
        lines = [f"Mission: {self.level.mission}"]
        if result.plan is not None:
            lines += [numbered(self.subgoals), f"Actions: {' '.join(map(str, self.actions))}"]
        if not self.failure:
            lines.append(f"Valid: the real env pays {self.reward:.3f} for it.")
        lines.append(f"Source: {source_of(result)}. Nodes: {result.nodes}. Model: {result.cost}.")
        return lines


def plan_level(env_id: str, seed: int, planner: Planner) -> Planned:
    """A control's plan is checked too, but only to report on it."""
    env = create(env_id)
    abstraction = abstraction_of(env)
    with quiet():
        env.reset(seed=seed)
    problem = abstraction.ground()
    result = planner.plan(problem)
    plan = result.plan
    if plan is None:
        return Planned(env.unwrapped, seed, result, result.failure)
    subgoals = plan.steps if plan.level == "subgoals" else compile_legs(problem, plan)[1]
    planned = Planned(env.unwrapped, seed, result, "", subgoals, tuple(problem.refine(plan)))
    verdict = PlanCritic().check(problem, plan)
    outcome = verdict if isinstance(verdict, Rejection) else replay(env, planned.actions)
    if isinstance(outcome, Rejection):
        planned.failure = str(outcome)
    else:
        planned.reward = outcome
    return planned
