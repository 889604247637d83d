"""Gets a run its plans, and keeps the account of where they came from."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace

from llmguide.core import (
    Abstraction,
    CheckedPlan,
    Cost,
    InputError,
    Learning,
    NoPlanError,
    Planner,
    PlanResult,
    Problem,
)
from llmguide.critics import PlanCritic
from llmguide.planners.dialogue import CutOffError
from llmguide.planners.factory import PlannerSpec, as_planner

EXAMPLES = 3
GRACE_EPISODES = 40
"""The share of unplanned episodes is taken over at least this many."""


@dataclass
class PlanningStats:
    """`sources` counts the levels planned by each source. A control's name follows its source.

    `examples` are the first few attempts that were not reuses, each with its exchange.
    `rollout_steps` are the env steps that went into making the abstraction.
    `refuted` has the steps that failed in the real env, which the shaping now leads around.
    """

    episodes: int = 0
    unplanned: int = 0
    sources: Counter[str] = field(default_factory=Counter)
    cost: Cost = field(default_factory=Cost)
    last_failure: str = ""
    rollout_steps: int = 0
    refuted: list[str] = field(default_factory=list)
    examples: list[dict[str, object]] = field(default_factory=list, repr=False)


class Guide:
    """One planner, and so one plan library, for all the envs of a run."""

    repairs: object = None
    """What their family has learnt from them of the abstraction."""

    def __init__(self, planner: Planner, max_unplanned: float = 0.0) -> None:
        self.stats, self._max_unplanned = PlanningStats(), max_unplanned
        self._planner = self._given = planner

    def plan(self, problem: Problem) -> PlanResult:
        """The planner's result. Unless it is a control's, the critic has the last word."""
        try:
            result = self._planner.plan(problem)
        except CutOffError as error:
            if not (self.stats.sources or self._max_unplanned == 1):
                raise  # So far it looks like a limit that is too low for any plan.
            result = error.result
        if not isinstance(result, PlanResult):
            raise InputError(f"A planner's `plan` must return a PlanResult, not {result!r}.")
        problem = problem if result.problem is None else result.problem
        if result.plan is not None and not result.control:
            verdict = PlanCritic().check(problem, result.plan)
            if isinstance(verdict, CheckedPlan):
                result = replace(result, plan=verdict)
            else:
                result = replace(result, plan=None, failure=f"the critic refused it. {verdict}")
        most = getattr(problem, "most_subgoals", math.inf)
        if result.plan and result.plan.level == "subgoals" and len(result.plan.steps) > most:
            result = replace(result, plan=None, failure=f"it has over {most} sub-goals")
        self.stats.cost += result.cost
        if len(self.stats.examples) < EXAMPLES and result.source != "library":
            self.stats.examples.append(_example(problem, result))
        if result.plan is None:
            caveat = getattr(problem, "caveat", "")  # What the abstraction may have missed.
            self.stats.last_failure = ". ".join(filter(None, (result.failure, caveat)))
        else:
            self.stats.sources[result.origin] += 1
        return result

    def plan_episode(self, problem: Problem) -> PlanResult:
        """`plan`, for an episode that starts now, and so is counted."""
        result = self.plan(problem)
        self.count(1, result.plan is None)
        return result

    def charge(self, abstraction: Abstraction) -> None:
        """Note what went into an abstraction. The envs of a run share one, so that counts once."""
        if isinstance(abstraction, Learning):
            self._planner = abstraction.planner(self._given)
        if not self.stats.rollout_steps:
            self.stats.rollout_steps = getattr(abstraction, "env_steps", 0)
            self.stats.cost += getattr(abstraction, "cost", Cost())

    def count(self, episodes: int, unplanned: int) -> None:
        """Note episodes as they start. Raises `NoPlanError` once too many have had no plan."""
        stats = self.stats
        stats.episodes += episodes
        stats.unplanned += unplanned
        if not unplanned:
            return
        reason = stats.last_failure.rstrip(".")
        hint = "Use another planner, such as 'search'"
        if "no sequence of steps" in reason:
            hint = "Check the abstraction's goal and moves"
        if not self._max_unplanned:
            raise NoPlanError(
                f"No plan for this level: {reason}. {hint}, or set max_unplanned above 0 "
                "to run such episodes unshaped."
            )
        if stats.unplanned > self._max_unplanned * max(stats.episodes, GRACE_EPISODES):
            raise NoPlanError(
                f"{stats.unplanned:,} of {stats.episodes:,} episodes had no plan, which is over "
                f"the limit of {self._max_unplanned:.0%}. The last failure: {reason}. {hint}, "
                "or raise max_unplanned (--max-unplanned)."
            )
        if stats.unplanned == unplanned:
            warnings.warn(
                f"An episode has no plan ({reason}). Such episodes run unshaped, and are counted.",
                stacklevel=2,
            )


def as_guide(planner: PlannerSpec | Guide, max_unplanned: float = 0.0) -> Guide | None:
    if isinstance(planner, Guide):
        return planner
    built = as_planner(planner)
    return None if built is None else Guide(built, max_unplanned)


def _example(problem: Problem, result: PlanResult) -> dict[str, object]:
    return {
        "situation": problem.describe(problem.initial),
        "exchange": [[event.speaker, event.text] for event in result.transcript],
        "plan": list(result.plan.steps) if result.plan else None,
        "source": result.origin,
        "failure": result.failure,
    }
