"""The potentials of grid plans. `wrap` and the compiled env run the same kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.abstractions.grid.dynamics import ahead, goal_reward, has
from llmguide.abstractions.grid.routes import FAR
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import COLOURS, DOOR, FLOOR, GO_TO, KINDS, OPENED, World
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan, PlanProgress, Potential
from llmguide.shaping.grid.distances import chart
from llmguide.shaping.grid.subgoal_table import VISITED, compile_subgoals
from llmguide.shaping.potentials import SIGNAL_SIZE, base_for

_VERBS, _LOOKS = 5, len(KINDS) + len(COLOURS)

PROGRESS = np.dtype(
    [
        ("visited", "i8"),  # A bit for each sub-goal that only walks somewhere, and has got there.
        ("base", "f8"),
        ("edits", "i4"),  # The world's, when it was last charted.
        ("extra", "i4"),
        ("current", "i4"),  # The first sub-goal left, or -1.
        ("finished", "i4"),
        ("furthest", "i8"),  # The most sub-goals in a row from the first that were ever done.
    ]
)

Progress = Any
"""A `PROGRESS` record."""


@kernel
def begin(w: World, subgoals: np.ndarray, p: Progress, distances: np.ndarray, gamma: float) -> None:
    """Start an episode."""
    p.visited = p.furthest = 0
    _rechart(w, subgoals, p, distances)
    p.base = base_for(float(max(1, min(distances[w.pose] + p.extra, w.max_steps))), gamma)


@kernel
def measure(
    w: World, subgoals: np.ndarray, p: Progress, distances: np.ndarray, dense: bool
) -> float:
    """Φ of a state that is not terminal, after bringing `p` up to date.

    Dense, Φ = R·base^d: d actions remain along the plan, and R is the reward for arriving after
    them. Otherwise it is the reward for arriving now, times the share of sub-goals done.
    """
    if p.edits != w.edits:
        _rechart(w, subgoals, p, distances)
    while (
        p.current >= 0 and subgoals[p.current].until == VISITED and _arrived(w, subgoals[p.current])
    ):
        p.visited |= 1 << p.current
        _rechart(w, subgoals, p, distances)
    if len(subgoals) == 0 or (dense and distances[w.pose] >= FAR):
        return 0.0
    if not dense:
        return goal_reward(min(w.steps + 1, w.max_steps), w.max_steps) * p.finished / len(subgoals)
    remaining = max(distances[w.pose] + p.extra, 1)
    return goal_reward(min(w.steps + remaining, w.max_steps), w.max_steps) * p.base**remaining


@kernel
def _rechart(w: World, subgoals: np.ndarray, p: Progress, distances: np.ndarray) -> None:
    left, p.extra = chart(w, subgoals, p.visited, distances)
    p.edits, p.current, p.finished = w.edits, -1, 0
    for index in range(len(subgoals) - 1, -1, -1):
        if has(left, index):
            p.current = index
        else:
            p.finished += 1
    p.furthest = max(p.furthest, p.current if p.current >= 0 else len(subgoals))


@kernel
def _arrived(w: World, subgoal: Any) -> bool:
    if subgoal.verb == GO_TO:
        return has(subgoal.targets, w.cells[ahead(w, w.pose)] - 1)
    return w.kind[subgoal.thing] == DOOR and w.state[subgoal.thing] == OPENED


@kernel
def write_signal(w: World, subgoals: np.ndarray, p: Progress, signal: np.ndarray) -> None:
    """The sub-goal's verb, the kind and colour of its target and place, and the share done."""
    signal[:] = 0
    if len(subgoals):
        signal[-1] = p.finished / len(subgoals)
    if p.current < 0:
        return
    subgoal = subgoals[p.current]
    signal[subgoal.verb] = 1
    for thing in range(w.objects):
        for part in range(2):
            if has(subgoal.others if part else subgoal.targets, thing):
                start = _VERBS + part * _LOOKS
                signal[start + w.kind[thing] - DOOR] = 1
                if w.colour[thing] < len(COLOURS):  # A user's own colour has no input.
                    signal[start + _LOOKS - len(COLOURS) + w.colour[thing]] = 1


@kernel
def _measure_one(
    world: np.ndarray,
    subgoals: np.ndarray,
    progress: np.ndarray,
    distances: np.ndarray,
    dense: bool,
) -> tuple[float, int]:
    return measure(world[0], subgoals, progress[0], distances, dense), progress[0].current


class GridPotential(Potential):
    """Φ of one plan on one level."""

    family = "grid"

    def __init__(self, problem: GridProblem, plan: Plan, gamma: float, dense: bool = True) -> None:
        world = problem.initial.world
        self._subgoals, self._phrases = compile_subgoals(problem, plan)
        self._dense, self.state = dense, np.array([world])
        self._progress = np.zeros(1, PROGRESS)
        self._distances = np.empty(4 * world["size"], np.int32)
        begin(world, self._subgoals, self._progress[0], self._distances, gamma)

    def landscape(self) -> np.ndarray:
        """By x and y, Φ with the agent moved there and facing the best way. NaN if it cannot be."""
        world = self.state[0]
        values = np.full((world["width"], world["height"]), np.nan)
        for x, y in np.ndindex(values.shape):
            cell = (y + 1) * world["stride"] + x
            code = world["cells"][cell]
            is_open = code > 0 and world["kind"][code - 1] == DOOR and not world["state"][code - 1]
            for direction in range(4 if code == 0 or is_open or -code // 8 == FLOOR else 0):
                state, progress = self.state.copy(), self._progress.copy()
                state["pose"] = 4 * cell + direction
                value, _ = _measure_one(
                    state, self._subgoals, progress, self._distances.copy(), self._dense
                )
                values[x, y] = np.fmax(values[x, y], value)
        return values

    def measure(self, state: np.ndarray) -> tuple[float, str | None]:
        self.state = state
        value, current = _measure_one(
            state, self._subgoals, self._progress, self._distances, self._dense
        )
        return value, self._phrases[current] if current >= 0 else None

    def progress(self) -> PlanProgress:
        return PlanProgress(self._phrases, int(self._progress["furthest"][0]))

    def signal(self, state: np.ndarray) -> np.ndarray:
        signal = np.empty(SIGNAL_SIZE, np.float32)
        write_signal(state[0], self._subgoals, self._progress[0], signal)
        return signal
