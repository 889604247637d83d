"""The actions that a grid plan favours, for a learner to imitate."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.dynamics import step
from llmguide.abstractions.grid.world import DONE, GOING, SUCCESS
from llmguide.abstractions.jit import kernel
from llmguide.shaping.grid.potential import measure


@kernel
def advise(
    world: np.ndarray,
    subgoals: np.ndarray,
    progress: np.ndarray,
    distances: np.ndarray,
    best: np.ndarray,
) -> None:
    """Mark in `best` the actions that lead to the highest dense Φ, among those with an effect.

    `world` and `progress` are arrays of one record. Only copies of them are changed.
    """
    values = np.empty(DONE + 1)
    for action in range(DONE + 1):
        values[action] = _value_after(
            action, world.copy(), subgoals, progress.copy(), distances.copy()
        )
    top = values.max()
    for action in range(DONE + 1):
        best[action] = values[action] == top and top > 0


@kernel
def _value_after(
    action: int,
    world: np.ndarray,
    subgoals: np.ndarray,
    progress: np.ndarray,
    distances: np.ndarray,
) -> float:
    """It takes arrays, since numba frees a temporary array while a record of it is in use."""
    w = world[0]
    before = w.pose, w.edits
    outcome = step(w, action)
    if outcome == GOING and (w.pose, w.edits) != before:
        return measure(w, subgoals, progress[0], distances, True)
    return 2.0 if outcome == SUCCESS else 0.0
