"""One problem, planned and checked, as the commands report it."""

from __future__ import annotations

from dataclasses import dataclass

from llmguide.abstractions import abstraction_of, read_pddl
from llmguide.core import (
    Action,
    Learning,
    Planner,
    PlanResult,
    Problem,
    Refinable,
    Rejection,
    RouteSpec,
)
from llmguide.critics import PlanCritic, replay
from llmguide.planners.prompts import numbered


@dataclass
class Planned:
    """`reward` is None unless the plan was replayed in the real env."""

    mission: str
    result: PlanResult
    failure: str = ""
    subgoals: tuple[str, ...] = ()
    actions: tuple[Action, ...] = ()
    reward: float | None = None
    verdict: str = ""
    env: object = None
    seed: int | None = None

    def record(self) -> dict[str, object]:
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
            "mission": self.mission,
        }

    def lines(self) -> list[str]:
        result = self.result
        lines = [f"Mission: {self.mission}", numbered(self.subgoals)]
        if self.actions and self.actions != self.subgoals:
            lines.append(f"Actions: {' '.join(map(str, self.actions))}")
        if not self.failure:
            lines.append(self.verdict)
        lines.append(f"Source: {result.origin}. Nodes: {result.nodes}. Model: {result.cost}.")
        return list(filter(None, lines))


def _checked(problem: Problem, mission: str, planner: Planner) -> Planned:
    """A control's plan is checked too, but only to report on it."""
    result = planner.plan(problem)
    if result.plan is None:
        return Planned(mission, result, result.failure)
    verdict = PlanCritic().check(result.problem or problem, result.plan)
    return Planned(
        mission, result, str(verdict) * isinstance(verdict, Rejection), result.plan.steps
    )


def plan_pddl(domain: str, problem_file: str, planner: Planner) -> Planned:
    problem = read_pddl(domain, problem_file)
    planned = _checked(problem, " ".join(problem.unmet_goals(problem.initial)), planner)
    planned.actions = planned.subgoals
    if not planned.failure:
        planned.verdict = f"Valid: it costs {problem.plan_cost(planned.subgoals):g}."
    return planned


def plan_level(
    env_id: str, seed: int, planner: Planner, route: RouteSpec = None, goal: str | None = None
) -> Planned:
    from llmguide.display.pictures import pictures_of  # PDDL needs neither slow import.
    from llmguide.envs.sources import create

    env = create(env_id, goal)
    abstraction = abstraction_of(env, route, seed)
    obs, info = env.reset(seed=seed)
    if isinstance(abstraction, Learning):
        abstraction.hear_reset(obs, info)
        planner = abstraction.planner(planner)
    problem = abstraction.ground(obs)
    pictures = pictures_of(abstraction.family)
    planned = _checked(problem, pictures.mission(env, problem), planner)
    planned.env, planned.seed, plan = env.unwrapped, seed, planned.result.plan
    planned.verdict = "Valid in the model. `llmguide audit` tries plans in the real env."
    if isinstance(abstraction, Learning):
        planned.verdict = f"Training has yet to test the graph:\n{abstraction.graph}"
    if plan is None or not isinstance(problem, Refinable):
        return planned
    planned.actions = tuple(getattr(a, "tolist", lambda a=a: a)() for a in problem.refine(plan))
    planned.subgoals = pictures.subgoals(problem, plan)
    if getattr(problem, "stochastic", False):
        planned.verdict = "Valid in the model. Chance is at work in the env, so it is not replayed."
    elif not planned.failure:
        outcome = replay(env, problem.refine(plan))
        if isinstance(outcome, Rejection):
            planned.failure = str(outcome)
        else:
            planned.reward, planned.verdict = (
                outcome,
                f"Valid: the real env pays {outcome:.3f} for it.",
            )
    return planned
