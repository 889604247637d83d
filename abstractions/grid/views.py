"""What the agent sees of a `World`, as rows of minigrid's (kind, colour, state) codes."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.world import (
    AGENT,
    DOOR,
    EMPTY,
    GREY_WALL,
    OPENED,
    UNSEEN,
    WALL,
    World,
)
from llmguide.abstractions.jit import kernel


@kernel
def _decode(w: World, code: int) -> tuple[int, int, int]:
    if code > 0:
        return w.kind[code - 1], w.colour[code - 1], w.state[code - 1]
    return (EMPTY, 0, 0) if code == 0 else (-code >> 3, -code & 7, 0)


@kernel
def agent_view(w: World, side: int, see_through: bool, image: np.ndarray) -> None:
    """Fill `image` with minigrid's egocentric view, flattened to (side * side, 3)."""
    cell, direction, half = w.pose >> 2, w.pose & 3, side // 2
    x, y = cell % w.stride, cell // w.stride - 1
    dx = (1 - direction) if direction & 1 == 0 else 0
    dy = (2 - direction) if direction & 1 else 0
    lit = 1 << half  # A bit for each cell of the row that light reaches.
    for depth in range(side):
        row, clear = side - 1 - depth, 0
        for column in range(side):
            cx, cy = x + dx * depth - dy * (column - half), y + dy * depth + dx * (column - half)
            inside = 0 <= cx < w.width and 0 <= cy < w.height
            code = w.cells[(cy + 1) * w.stride + cx] if inside else GREY_WALL
            kind, colour, state = _decode(w, code)
            at = column * side + row
            image[at, 0], image[at, 1], image[at, 2] = kind, colour, state
            if kind != WALL and (kind != DOOR or state == OPENED):
                clear |= 1 << column
        if see_through:
            continue
        while True:
            passing = lit & clear
            beyond = (passing | passing << 1 | passing >> 1) & ((1 << side) - 1)
            if beyond | lit == lit:
                break
            lit |= beyond
        for column in range(side):
            if not (lit >> column) & 1:
                at = column * side + row
                image[at, 0], image[at, 1], image[at, 2] = UNSEEN, 0, 0
        lit = beyond
    at = half * side + side - 1
    image[at, 0], image[at, 1], image[at, 2] = _decode(w, w.held + 1)


@kernel
def full_view(w: World, image: np.ndarray) -> None:
    """Fill `image` with `FullyObsWrapper`'s grid, flattened, and then one row for what is held."""
    for x in range(w.width):
        for y in range(w.height):
            at, cell = x * w.height + y, (y + 1) * w.stride + x
            if cell == w.pose >> 2:
                image[at, 0], image[at, 1], image[at, 2] = AGENT, 0, w.pose & 3
            else:
                image[at, 0], image[at, 1], image[at, 2] = _decode(w, w.cells[cell])
    image[-1, 0], image[-1, 1], image[-1, 2] = _decode(w, w.held + 1)
