"""The potential of a plan for any problem whose states can be read from observations."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from llmguide.abstractions.graph.observed import ObservedState, Scale
from llmguide.abstractions.user_functions import call
from llmguide.core import Action, InputError, Observation, PlanProgress, Potential, State
from llmguide.shaping.graph.flatness import EpisodeWatch, Flatness, Visit
from llmguide.shaping.graph.paths import PathsToGoal, PathToGoal
from llmguide.shaping.graph.repairs import Repairs
from llmguide.shaping.observation_keys import observation_key
from llmguide.shaping.potentials import base_for, hashed_signal

MOST_DRAWN = 500


class GraphPotential(Potential):
    """Φ = R·bᵈ + c·(1 − γᵈ)/(1 − γ), for a goal reward R, a step reward c, and d env steps left."""

    family = "graph"

    def __init__(
        self,
        paths: PathsToGoal,
        start: State,
        scale: Scale,
        gamma: float,
        dense: bool,
        flatness: Flatness | None = None,
        repairs: Repairs | None = None,
    ) -> None:
        self._paths, self._scale, self._gamma, self._dense = paths, scale, gamma, dense
        self._watch = flatness and EpisodeWatch(flatness, paths)
        self._length = self._nearest = paths[start].total
        self._base = base_for(max(self._length * scale.span, 1.0), gamma)
        self._repairs, self._planned, self._changes = repairs, paths, 0
        self._last: ObservedState | None = None
        self._repair()
        if scale.step_reward and gamma == 1:
            raise InputError("With a cost for each step, Φ needs a gamma below 1.")

    def measure(self, state: ObservedState) -> tuple[float, str | None]:
        way = self._paths[state.state]
        self._nearest = min(self._nearest, way.total)
        if state.blend and self._dense:
            values = (share * self._value(self._paths[each], None) for each, share in state.blend)
            return sum(values), way.step
        return self._value(way, state.obs), way.step

    def watch(self, state: ObservedState | None, value: float, action: Action, won: bool) -> None:
        if self._watch and self._watch.flatness.watching:
            visit = state and Visit(state.state, observation_key(state.obs), value)
            self._watch.step(visit, action, won)
            self._watch.flatness.warn_if_flat()
        if self._repairs and (last := self._last):
            left = self._first(self._paths[last.state], last.obs)
            self._repairs.note(self._paths, last.state, left, state and state.state, won)
            self._repair()
        self._last = state

    def _repair(self) -> None:
        """The shaping still cancels if Φ changes here, as each step pays back what was credited."""
        if self._repairs and self._repairs.changes != self._changes:
            self._paths, self._changes = self._repairs.around(self._planned), self._repairs.changes

    def progress(self) -> PlanProgress:
        """A step is done once the agent has been as near to the goal as the plan is after it."""
        ways = sorted(self._paths.on_plan.values(), key=lambda way: -way.total)
        done = sum(self._nearest <= way.total + 1e-9 for way in ways[1:])
        return PlanProgress(tuple(way.step for way in ways if way.step), done)

    def landscape(self) -> dict[State, tuple[float, str | None]]:
        """Φ and the next step, on entering each of the abstract states around the plan."""
        paths = {state: self._paths[state] for state in self._paths.nearby(MOST_DRAWN)}
        return {state: (self._value(way, None), way.step) for state, way in paths.items()}

    def _first(self, way: PathToGoal, obs: Observation) -> float:
        """The env steps that the way's first step still takes."""
        scale = self._scale
        if self._dense and scale.distance and way.step and obs is not None:
            return min(way.first * scale.span, _steps(scale.distance, obs, way.step))
        return way.first * scale.span

    def _value(self, way: PathToGoal, obs: Observation) -> float:
        scale, gamma = self._scale, self._gamma
        left = max(self._first(way, obs) + way.rest * scale.span, 1)
        value = scale.goal_reward * self._base**left if left < math.inf else 0.0
        if scale.step_reward:
            value += scale.step_reward * (1 - gamma**left) / (1 - gamma)
        return value

    def signal(self, state: ObservedState) -> np.ndarray:
        way = self._paths[state.state]
        return hashed_signal(way.step, 1 - way.total / (self._length or 1))


def _steps(distance: Callable[[Observation, str], float], obs: Observation, step: str) -> float:
    steps = call("distance", distance, obs, step)
    if not (isinstance(steps, float | int | np.number) and steps >= 0):
        raise InputError(
            f"distance must give a number, 0 or more, and gave {steps!r} for {step!r}."
        )
    return float(steps)
