"""The cells of LMRL-Gym's double-T maze (Abdulhai et al., 2023, arXiv:2311.18232)."""

from __future__ import annotations

Cell = tuple[int, int]
MOVES = {"move left": (0, -1), "move right": (0, 1), "move up": (-1, 0), "move down": (1, 0)}
GOAL = (8, 6)
CELLS = frozenset(
    [
        *((1, column) for column in (*range(1, 6), *range(7, 12))),
        *((row, column) for row in range(2, 5) for column in (3, 9)),
        *((5, column) for column in range(3, 10)),
        *((row, 6) for row in range(6, 9)),
    ]
)
STARTS = sorted(CELLS - {GOAL})


def moved(cell: Cell, move: str) -> Cell:
    after = (cell[0] + MOVES[move][0], cell[1] + MOVES[move][1])
    return after if after in CELLS else cell


def walls(cell: Cell) -> str:
    return ", ".join(move.split()[1] for move in MOVES if moved(cell, move) == cell)
