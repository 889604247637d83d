"""Where to look for a thing that has not been found."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.survey import ACTIONS, AWAY, X, Y, note

_ONES = np.array([bits.bit_count() for bits in range(1 << 2 * VIEW_Y + 1)])
_SPREAD, _UNLIKELY, _PER_ACTION = 3, 0.3, 0.84
_MOST = 40  # A cell that can be reached seldom has more to see.


@kernel
def find_lookout(
    progress: Scene, cells: np.ndarray, terrain: int, ways: np.ndarray, row: int
) -> float:
    """Note the way to the cell with the most to see for its distance, and give how much that is.

    An unseen cell counts in full if the terrain has been seen near it.
    """
    terrains, one = progress["terrains"], np.uint64(1)
    unseen, likely = np.empty(SIDE, np.uint64), np.zeros(SIDE, np.uint64)
    for x in range(SIDE):
        unseen[x], column = (
            ~(terrains[0, x] | terrains[1, x] | terrains[2, x]),
            terrains[terrain, x],
        )
        for _ in range(_SPREAD):
            column |= column << one | column >> one
        for near in range(max(x - _SPREAD, 0), min(x + _SPREAD + 1, SIDE)):
            likely[near] |= column
    best, most = -1, 0.0
    for cell in range(1, len(cells)):
        share = _PER_ACTION ** cells[cell, AWAY]
        if _MOST * share < most:
            break
        sight, y = 0.0, cells[cell, Y]
        for x in range(max(cells[cell, X] - VIEW_X, 0), min(cells[cell, X] + VIEW_X + 1, SIDE)):
            if unseen[x]:
                sight += _UNLIKELY * _in_view(unseen[x], y)
                sight += (1 - _UNLIKELY) * _in_view(unseen[x] & likely[x], y)
        if sight * share > most:
            best, most = cell, sight * share
    if best >= 0:
        note(ways, row, cells[best, AWAY], cells[best, ACTIONS], cells[best, X], cells[best, Y])
    return most


@kernel
def _in_view(column: np.uint64, y: int) -> int:
    """How many of a column's bits are within sight of row y."""
    top = y - VIEW_Y
    moved = column >> np.uint64(top) if top >= 0 else column << np.uint64(-top)
    return _ONES[moved & np.uint64(len(_ONES) - 1)]
