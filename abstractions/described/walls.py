"""A map of where one point has been and could not pass, and the way round those walls."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from llmguide.abstractions.jit import kernel

CELLS_ACROSS, SIDE = 36, 128
"""The ground that is known at first is so many cells wide, on a map with so many to a side."""
FIRST_EPISODES, FIRST_STEPS = 8, 20_000
"""The size of a cell is chosen after either."""
COST_OF_A_VISIT, WALL, FREE_VISITS = 3.0, 200.0, 4.0
USUAL_STAY, TRAP = 4.0, 12.0
"""A cell where the point stays for longer, in crossings, costs the excess, up to the second."""
MOST_JUMPS, MOST_FIELDS = 0.02, 1024


@dataclass(frozen=True, eq=False)
class Walls:
    """The map as it stood at one time.

    Attributes:
        point: The one that they stop.
        corner: That of the cell (0, 0).
        cell: A cell's side.
        tolls: In cells, what it costs extra to go from each cell to the next, along x and along y.
    """

    point: int
    corner: tuple[float, float]
    cell: float
    tolls: np.ndarray
    _fields: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_fields": {}}

    def distance(self, x: float, y: float, to_x: float, to_y: float) -> float:
        (left, bottom), cell, (_, columns, rows) = self.corner, self.cell, self.tolls.shape
        x, y = (x - left) / cell, (y - bottom) / cell
        to_x, to_y = (to_x - left) / cell, (to_y - bottom) / cell
        straight = math.hypot(to_x - x, to_y - y)
        if not (0 <= x < columns and 0 <= to_x < columns and 0 <= y < rows and 0 <= to_y < rows):
            return straight * cell
        if (left_to_go := self._fields.get(target := (int(to_x), int(to_y)))) is None:
            if len(self._fields) == MOST_FIELDS:
                self._fields.clear()
            left_to_go = self._fields[target] = _field(self.tolls, target)
        return cell * _way(left_to_go, self.tolls, x, y, straight)


class WallFinder:
    """A way between cells is open until the point has often been beside it and never crossed."""

    def __init__(self) -> None:
        self._point, self._cell = -1, 0.0
        self._trails: list[np.ndarray] = []
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)

    def add(self, point: int, trail: np.ndarray, others: np.ndarray, episodes: int) -> None:
        """`others` are all the points at the trail's start. They tell how large the world is."""
        trail, seen = trail[~np.isnan(trail[:, 0])], np.vstack([trail, others])
        if len(trail) < 2:
            return
        self._low = np.fmin(self._low, np.nanmin(seen, 0))
        self._high = np.fmax(self._high, np.nanmax(seen, 0))
        if point != self._point or (self._cell and not self._fits()):
            self._point, self._cell, self._trails = point, 0.0, []
        self._trails.append(trail)
        if not self._cell and (episodes >= FIRST_EPISODES or len(self._trails) > FIRST_STEPS / 128):
            self._lay_out()
        while self._cell and self._trails:
            self._walk(self._trails.pop())

    def _lay_out(self) -> None:
        strides = np.concatenate([np.abs(np.diff(each, axis=0)).max(1) for each in self._trails])
        if not (strides := strides[strides > 0]).size:
            self._trails = []
            return
        extent = float((self._high - self._low).max())
        whole = all((each == np.rint(each)).all() for each in self._trails)
        cell = max(extent / CELLS_ACROSS, float(np.quantile(strides, 0.9)))
        self._cell = 1.0 if whole and extent < SIDE / 2 else cell
        middle = (self._low + self._high) / 2
        self._corner = (np.rint(middle) + 0.5 if whole else middle) - self._cell * SIDE / 2
        self._stride = min(float(np.median(strides)) / self._cell, 1.0)
        self._visits, self._crossed = np.zeros((SIDE, SIDE)), np.zeros((2, SIDE, SIDE), bool)
        self._entries, self._moves, self._jumps = np.ones((SIDE, SIDE)), 0, 0

    def _cells(self, places: np.ndarray) -> np.ndarray:
        return np.floor((places - self._corner) / self._cell).astype(int)

    def _fits(self) -> bool:
        return bool(self._cells(self._low).min() >= 1 and self._cells(self._high).max() < SIDE - 1)

    def _walk(self, trail: np.ndarray) -> None:
        cells = self._cells(trail)
        np.add.at(self._visits, tuple(cells[1:].T), self._stride)
        moves = np.diff(cells, axis=0)
        lengths, lower = np.abs(moves).sum(1), np.minimum(cells[1:], cells[:-1])
        self._moves += int(np.count_nonzero(lengths))
        self._jumps += int((np.abs(moves).max(1) > 2).sum())
        np.add.at(self._entries, tuple(cells[1:][lengths > 0].T), 1)
        along = lengths == 1
        self._crossed[(moves[along, 1] != 0).astype(int), *lower[along].T] = True

    def walls(self) -> Walls | None:
        """None for a point that jumps, as things do when they are seen from an agent that turns."""
        if not self._cell or self._jumps > MOST_JUMPS * self._moves:
            return None
        low, high = self._cells(self._low) - 1, self._cells(self._high) + 2
        tolls = np.zeros((2, SIDE, SIDE))
        # A corner can hold the point fast, and a cell can reach across a gap that is too narrow.
        traps = np.clip(self._visits / self._entries - USUAL_STAY, 0, TRAP)
        for axis in (0, 1):
            beside = np.stack([self._visits, np.roll(self._visits, -1, axis)])
            # Between two visited cells there can only be a thin wall, which takes more to show.
            doubt = np.where(beside.all(0), beside.min(0) - FREE_VISITS, beside.max(0))
            tolls[axis] = np.clip(COST_OF_A_VISIT * doubt, 0, WALL) * ~self._crossed[axis]
            tolls[axis] += np.maximum(traps, np.roll(traps, -1, axis))
        left, bottom = (self._corner + low * self._cell).tolist()
        known = tolls[:, low[0] : high[0], low[1] : high[1]].round()
        return Walls(self._point, (left, bottom), self._cell, known)


def _field(tolls: np.ndarray, target: tuple[int, int]) -> np.ndarray:
    """The cheapest way from each cell. A diagonal pays the tolls of the dearer way round."""
    cells = np.arange(tolls[0].size).reshape(tolls[0].shape)
    across, up = tolls[0, :-1], tolls[1, :, :-1]
    square = np.maximum(np.maximum(across[:, :-1], across[:, 1:]), np.maximum(up[:-1], up[1:]))
    ways = [
        (cells[:-1], cells[1:], 1 + across),
        (cells[:, :-1], cells[:, 1:], 1 + up),
        (cells[:-1, :-1], cells[1:, 1:], math.sqrt(2) + square),
        (cells[1:, :-1], cells[:-1, 1:], math.sqrt(2) + square),
    ]
    one, other, costs = (np.concatenate([way[n].ravel() for way in ways]) for n in range(3))
    graph = coo_array((costs, (one, other)), (cells.size, cells.size))
    return dijkstra(graph.tocsr(), directed=False, indices=cells[target]).reshape(cells.shape)


@kernel
def _way(left_to_go: np.ndarray, tolls: np.ndarray, x: float, y: float, straight: float) -> float:
    """By the middle of the best cell nearby, so that it falls smoothly within a cell too."""
    column, row = int(x), int(y)
    best = left_to_go[column, row] + math.hypot(column + 0.5 - x, row + 0.5 - y)
    if left_to_go[column, row] < 1.5:
        return straight
    for to_column in range(max(column - 1, 0), min(column + 2, tolls.shape[1])):
        for to_row in range(max(row - 1, 0), min(row + 2, tolls.shape[2])):
            left, bottom, toll = min(column, to_column), min(row, to_row), 0.0
            if to_column != column:
                toll = max(tolls[0, left, row], tolls[0, left, to_row])
            if to_row != row:
                toll = max(toll, tolls[1, column, bottom], tolls[1, to_column, bottom])
            near = math.hypot(to_column + 0.5 - x, to_row + 0.5 - y)
            best = min(best, left_to_go[to_column, to_row] + toll + near)
    return best
