"""Best-first search under a policy."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count

from llmguide.core import (
    Advising,
    CheckedPlan,
    Costed,
    Estimating,
    InputError,
    PlanResult,
    Problem,
    Proposing,
    Staged,
    State,
    Violation,
)
from llmguide.planners.best_first import cheapest, greedy
from llmguide.planners.dialogue import Dialogue, PlanningModel
from llmguide.planners.policies import ModelPolicy, NoUsableStepError, favour
from llmguide.planners.shortening import checked_plan, without_detours

Policy = Callable[[State], Mapping[str, float]]
"""A probability above zero for each action to try in a state."""

POLICY_NODES, BEST_FIRST_NODES = 1000, 100_000
_ADVICE_SHARE = 0.95


def levin_search(problem: Problem, policy: Policy, max_nodes: int) -> tuple[CheckedPlan | str, int]:
    """The plan or the reason that there is none, and the number of nodes expanded.

    Paths are visited in order of length / probability (Orseau et al., 2018, "Single-Agent Policy
    Tree Search With Guarantees"). The goal test waits until a path's turn comes, so even a last
    step is the policy's choice. Once a part of the goal is done, the way there is no longer held
    against a path, so the work grows with the sum of the parts and not with their product. If the
    problem has `no_dead_ends`, the other paths are then dropped.
    """
    ticket = count()
    stage = problem.stage if isinstance(problem, Staged) else lambda state: 0
    frontier: list[tuple[float, int, float, State, tuple[str, ...]]] = []
    frontier.append((0.0, next(ticket), 0.0, problem.initial, ()))
    expanded: set[State] = set()
    while frontier:
        _, _, surprise, parent, steps = heapq.heappop(frontier)
        state = problem.apply(parent, steps[-1]) if steps else parent
        if isinstance(state, Violation) or state in expanded:
            continue
        if problem.is_goal(state):
            return checked_plan(problem, steps) or "the critic refused the path found", len(
                expanded
            )
        if len(expanded) == max_nodes:
            return _out_of_nodes(max_nodes), max_nodes
        expanded.add(state)
        if stage(state) > stage(parent):
            surprise = 0.0
            if getattr(problem, "no_dead_ends", False):
                frontier.clear()
        for action, probability in policy(state).items():
            total = surprise - math.log(probability)
            rank = math.log(len(steps) + 1) + total
            heapq.heappush(frontier, (rank, next(ticket), total, state, (*steps, action)))
    return "no sequence of steps that it tried reaches the goal", len(expanded)


def _out_of_nodes(max_nodes: int) -> str:
    return f"the budget of {max_nodes} nodes ran out (raise max_nodes in make_planner)"


@dataclass(frozen=True)
class ModelFreeSearch:
    """`search` follows the problem's rules of thumb or estimate, or else finds a cheapest plan.

    `uniform` prefers nothing.
    """

    name: str
    max_nodes: int | None

    def plan(self, problem: Problem) -> PlanResult:
        searchable = problem.level == "subgoals" or isinstance(problem, Costed)
        if self.name == "search" and searchable and not isinstance(problem, Advising):
            outcome, nodes = self._best_first(problem)
        else:
            budget = self.max_nodes or POLICY_NODES
            outcome, nodes = levin_search(problem, self._policy(problem), budget)
        if isinstance(outcome, str):
            return PlanResult(None, self.name, outcome, nodes)
        return PlanResult(outcome, self.name, nodes=nodes)

    def _best_first(self, problem: Problem) -> tuple[CheckedPlan | str, int]:
        search = greedy if isinstance(problem, Estimating) else cheapest
        steps, nodes, complete = search(
            problem, problem.initial, problem.is_goal, self.max_nodes or BEST_FIRST_NODES
        )
        if steps is None:
            return "no sequence of steps reaches the goal" if complete else _out_of_nodes(
                nodes
            ), nodes
        plan = checked_plan(problem, steps)
        assert plan is not None
        return without_detours(problem, plan) if search is greedy else plan, nodes

    def _policy(self, problem: Problem) -> Policy:
        if self.name == "uniform":
            return lambda state: favour((), problem.actions(state), 0)
        if not isinstance(problem, Advising):
            raise InputError(
                f"`search` has no rules for plans in {problem.level}. Use `uniform` or a model."
            )
        rest = problem.candidates if isinstance(problem, Proposing) else problem.actions
        return lambda state: favour(problem.advice(state), rest(state), _ADVICE_SHARE)


@dataclass(frozen=True)
class GuidedSearch:
    """Search with a model as its policy. Detours are cut from the plan that it finds."""

    planning_model: PlanningModel
    max_nodes: int

    def plan(self, problem: Problem) -> PlanResult:
        return Dialogue(self.planning_model).attempt(self._search, problem)

    def _search(self, problem: Problem, dialogue: Dialogue) -> CheckedPlan | str:
        try:
            outcome, _ = levin_search(problem, ModelPolicy(problem, dialogue), self.max_nodes)
        except NoUsableStepError as error:
            return str(error)
        return outcome if isinstance(outcome, str) else without_detours(problem, outcome)
