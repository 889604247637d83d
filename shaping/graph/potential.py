"""The potential of a plan for any problem whose states can be read from observations."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from llmguide.abstractions.graph.observed import ObservedAbstraction, ObservedState, Scale, call
from llmguide.core import (
    CheckedPlan,
    Estimating,
    InputError,
    Observation,
    Plan,
    Potential,
    Problem,
    State,
    Violation,
)
from llmguide.planners.best_first import cheapest, cost_function, greedy
from llmguide.shaping.potentials import SIGNAL_SIZE, base_for

REJOIN_NODES = 5000
NEARBY_NODES, REPLAN_NODES = 50, 500
"""For problems with an estimate: a short look for the plan, and then a greedy search."""

MAX_PLANS, MAX_REMEMBERED, MOST_DRAWN = 1024, 200_000, 500


class PathToGoal(NamedTuple):
    """The next step from a state, its cost, and the cost of all that follows it."""

    step: str | None
    first: float
    rest: float

    @property
    def total(self) -> float:
        return self.first + self.rest


_LOST = PathToGoal(None, 0.0, math.inf)


class PathsToGoal:
    """From any state, the cheapest way back to a state of the plan, and along the plan from there.

    Illegal steps of an unchecked plan are passed over, and its last state stands for the goal.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._cost = problem, cost_function(problem)
        self._checked, self._estimates = (
            isinstance(plan, CheckedPlan),
            isinstance(problem, Estimating),
        )
        self.on_plan: dict[State, PathToGoal] = {}
        self._trace(problem.initial, plan.steps, self.on_plan)
        self._known = dict(self.on_plan)

    def __getitem__(self, state: State) -> PathToGoal:
        if state not in self._known:
            if len(self._known) > MAX_REMEMBERED:
                self._known = dict(self.on_plan)
            nodes = NEARBY_NODES if self._estimates else REJOIN_NODES
            found = cheapest(self._problem, state, self._is_end, nodes, self._left)
            if self._estimates and not found.complete:
                found = greedy(self._problem, state, self._is_end, REPLAN_NODES)
            paths = {state: _LOST}
            if found.steps is not None:
                paths = {}
                self._trace(state, found.steps, paths)
            self._known[state] = paths[state]  # Only this one, so that no order of visits matters.
        return self._known[state]

    def nearby(self, most: int) -> list[State]:
        """The plan's states, and then those that the fewest steps lead to from them. No goals."""
        states, problem = list(self.on_plan), self._problem
        known = set(states)
        for state in states:
            for action in () if problem.is_goal(state) else problem.actions(state):
                if (after := problem.apply(state, action)) not in known and len(states) < most:
                    known.add(after)
                    states.append(after)
        return [state for state in states if not problem.is_goal(state)] or states

    def _is_end(self, state: State) -> bool:
        return state in self.on_plan or (self._checked and self._problem.is_goal(state))

    def _left(self, state: State) -> float:
        return self.on_plan[state].total if state in self.on_plan else 0.0

    def _trace(self, state: State, steps: Sequence[str], paths: dict[State, PathToGoal]) -> None:
        taken = []
        for step in steps:
            if not isinstance(after := self._problem.apply(state, step), Violation):
                taken.append((state, step))
                state = after
        way = paths[state] = self.on_plan.get(state, PathToGoal(None, 0.0, 0.0))
        for state, step in reversed(taken):
            way = paths.setdefault(state, PathToGoal(step, self._cost(state, step), way.total))


def paths_for(abstraction: ObservedAbstraction, problem: Problem, plan: Plan) -> PathsToGoal:
    """The abstraction remembers them, since later episodes of a run mostly need them again."""
    if (problem, plan) not in abstraction.paths:
        if len(abstraction.paths) == MAX_PLANS:
            abstraction.paths.clear()
        abstraction.paths[problem, plan] = PathsToGoal(problem, plan)
    return cast(PathsToGoal, abstraction.paths[problem, plan])


class GraphPotential(Potential):
    """Φ = R·bᵈ + c·(1 − γᵈ)/(1 − γ), for a goal reward R, a step reward c, and d env steps left."""

    family = "graph"

    def __init__(
        self, paths: PathsToGoal, start: State, scale: Scale, gamma: float, dense: bool
    ) -> None:
        self._paths, self._scale, self._gamma, self._dense = paths, scale, gamma, dense
        self._length = paths[start].total
        self._base = base_for(max(self._length * scale.span, 1.0), gamma)
        if scale.step_reward and gamma == 1:
            raise InputError("With a cost for each step, Φ needs a gamma below 1.")

    def measure(self, state: ObservedState) -> tuple[float, str | None]:
        way = self._paths[state.state]
        if state.blend and self._dense:
            values = (share * self._value(self._paths[each], None) for each, share in state.blend)
            return sum(values), way.step
        return self._value(way, state.obs), way.step

    def landscape(self) -> dict[State, tuple[float, str | None]]:
        """Φ and the next step, on entering each of the abstract states around the plan."""
        paths = {state: self._paths[state] for state in self._paths.nearby(MOST_DRAWN)}
        return {state: (self._value(way, None), way.step) for state, way in paths.items()}

    def _value(self, way: PathToGoal, obs: Observation) -> float:
        scale, gamma = self._scale, self._gamma
        first = way.first * scale.span
        if self._dense and scale.distance and way.step and obs is not None:
            first = min(first, _steps(scale.distance, obs, way.step))
        left = max(first + way.rest * scale.span, 1)
        value = scale.goal_reward * self._base**left if left < math.inf else 0.0
        if scale.step_reward:
            value += scale.step_reward * (1 - gamma**left) / (1 - gamma)
        return value

    def signal(self, state: ObservedState) -> np.ndarray:
        """One input for the next step, chosen by a hash of its name, and the share that is done."""
        way, signal = self._paths[state.state], np.zeros(SIGNAL_SIZE, np.float32)
        if way.step:
            signal[zlib.crc32(way.step.encode(errors="replace")) % (SIGNAL_SIZE - 1)] = 1
        signal[-1] = max(1 - way.total / (self._length or 1), 0)
        return signal


def _steps(distance: Callable[[Observation, str], float], obs: Observation, step: str) -> float:
    steps = call("distance", distance, obs, step)
    if not (isinstance(steps, float | int | np.number) and steps >= 0):
        raise InputError(
            f"distance must give a number, 0 or more, and gave {steps!r} for {step!r}."
        )
    return float(steps)
