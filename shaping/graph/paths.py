"""From any state of a problem, a way to the goal that follows a plan as far as it can."""

from __future__ import annotations

import math
import random
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

from llmguide.abstractions.graph.observed import ObservedAbstraction
from llmguide.core import CheckedPlan, Estimating, Plan, Problem, State, Violation
from llmguide.planners.best_first import SearchResult, cheapest, cost_function, greedy
from llmguide.shaping.graph.replay import Replay
from llmguide.shaping.graph.tasks import Edge, edges, only_counts, tasks_for

REJOIN_NODES = 5000
NEARBY_NODES, REPLAN_NODES = 50, 500
"""For problems with an estimate: a short look for the plan, and then a greedy search."""

PROBES, PROBE_STEPS, PROBE_NODES = 8, 30, 1000
MAX_PLANS, MAX_REMEMBERED = 1024, 200_000


class PathToGoal(NamedTuple):
    """The next step from a state, its cost, and the cost of all that follows it.

    With no way, `rest` is infinite, and `gave_up` tells whether there may be one all the same.
    """

    step: str | None
    first: float
    rest: float
    gave_up: bool = False

    @property
    def total(self) -> float:
        return self.first + self.rest

    @property
    def lost(self) -> bool:
        return self.rest == math.inf


class PathsToGoal:
    """From any state, a way to a state of the plan and along the plan from there, or to the goal.

    Where a search can find the plan again, the way is the cheapest one. Elsewhere it is a `Replay`.
    Illegal steps of an unchecked plan are passed over, and its last state stands for the goal.

    Args:
        listed: Whether all the problem's states are in a table, so that a search needs no limit.
    """

    def __init__(self, problem: Problem, plan: Plan, listed: bool = False) -> None:
        self.problem, self._cost, self._listed = problem, cost_function(problem), listed
        self.plan, self.original = plan, problem  # A repair changes `problem` alone.
        self._checked, self._estimates = (
            isinstance(plan, CheckedPlan),
            isinstance(problem, Estimating),
        )
        self._plan = self._edges(problem.initial, plan.steps)
        self.on_plan: dict[State, PathToGoal] = {}
        self._trace(problem.initial, self._plan, self.on_plan)
        self._known = dict(self.on_plan)

    def __getitem__(self, state: State) -> PathToGoal:
        if (path := self._known.get(state)) is None:
            if len(self._known) > MAX_REMEMBERED:
                self._known = dict(self.on_plan)
            paths: dict[State, PathToGoal] = {}
            steps, _, complete = self._way(state)
            if steps is not None:
                self._trace(state, self._edges(state, steps, until_plan=True), paths)
            # Only this one, so that no order of visits matters.
            path = self._known[state] = paths.get(
                state, PathToGoal(None, 0, math.inf, not complete)
            )
        return path

    def nearby(self, most: int) -> list[State]:
        """The plan's states, and then those that the fewest steps lead to from them. No goals."""
        states, problem = list(self.on_plan), self.problem
        known = set(states)
        for state in states:
            for edge in edges(problem, state):
                if edge.after not in known and len(states) < most:
                    known.add(edge.after)
                    states.append(edge.after)
        return [state for state in states if not problem.is_goal(state)] or states

    def _way(self, state: State) -> SearchResult:
        if self._listed or self._is_end(state):
            return self._search(state, sys.maxsize)
        if self._searchable:
            found = self._search(state, PROBE_NODES if self._estimates else REJOIN_NODES)
            if found.complete:
                return found
        if self._replay and (steps := self._replay.way(state)):
            return SearchResult(steps, 0)
        if self._estimates:
            found = self._search(state, NEARBY_NODES)
            if not found.complete:
                return greedy(self.problem, state, self._is_end, REPLAN_NODES)
        elif not self._searchable:
            found = self._search(state, REJOIN_NODES)
        return found

    def _search(self, state: State, nodes: int) -> SearchResult:
        return cheapest(self.problem, state, self._is_end, nodes, self._left)

    @cached_property
    def _searchable(self) -> bool:
        """Whether the problem is small, or has walks and random moves stay near the plan.

        The moves come from a fixed seed, and favour those that were seldom made.
        """
        if cheapest(self.problem, self.problem.initial, lambda _: False, PROBE_NODES).complete:
            return True
        if self._checked and only_counts(self.problem, self._plan):
            return False
        rng, starts, made = random.Random(0), list(self.on_plan), Counter[str]()
        for probe in range(PROBES):
            state = starts[probe * len(starts) // PROBES]
            for _ in range(PROBE_STEPS):
                onward = [e for e in edges(self.problem, state) if not self._is_goal(e.after)]
                if onward:
                    _, step, state = rng.choices(onward, [1 / (1 + made[e.step]) for e in onward])[
                        0
                    ]
                    made[step] += 1
            if not cheapest(self.problem, state, self.on_plan.__contains__, PROBE_NODES).complete:
                return False
        return True

    @cached_property
    def _replay(self) -> Replay | None:
        """Where the agent walks and nothing is counted, a search by an estimate is quicker."""
        if not (self._checked and self._plan):
            return None
        tasks = tasks_for(self.problem, self._plan)
        if self._estimates and tasks.walks and not getattr(self.problem, "has_counts", False):
            return None
        return Replay(tasks, self._plan)

    def _is_goal(self, state: State) -> bool:
        return self._checked and self.problem.is_goal(state)

    def _is_end(self, state: State) -> bool:
        return state in self.on_plan or self._is_goal(state)

    def _left(self, state: State) -> float:
        return self.on_plan[state].total if state in self.on_plan else 0.0

    def _edges(self, state: State, steps: Sequence[str], until_plan: bool = False) -> list[Edge]:
        taken = []
        for step in steps:
            if not isinstance(after := self.problem.apply(state, step), Violation):
                taken.append(Edge(state, step, state := after))
                if until_plan and state in self.on_plan:
                    break
        return taken

    def _trace(self, start: State, taken: Sequence[Edge], paths: dict[State, PathToGoal]) -> None:
        end = taken[-1].after if taken else start
        way = paths[end] = self.on_plan.get(end, PathToGoal(None, 0.0, 0.0))
        for state, step, _ in reversed(taken):
            way = paths.setdefault(state, PathToGoal(step, self._cost(state, step), way.total))


def paths_for(abstraction: ObservedAbstraction, problem: Problem, plan: Plan) -> PathsToGoal:
    """The abstraction remembers them, since later episodes of a run mostly need them again."""
    if (problem, plan) not in abstraction.paths:
        if len(abstraction.paths) == MAX_PLANS:
            abstraction.paths.clear()
        abstraction.paths[problem, plan] = PathsToGoal(problem, plan, abstraction.listed)
    return cast(PathsToGoal, abstraction.paths[problem, plan])
