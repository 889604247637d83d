"""A grid of cells over an observation's features."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np

from llmguide.abstractions.graph.observed import ObservedAbstraction, ObservedState, Scale
from llmguide.abstractions.graph.problem import Graph

MAX_BLENDED = 4

Cell = tuple[int, ...]


class Axis:
    """One feature's cells: one for each value if there are few, and else of equal width."""

    def __init__(self, centres: list[float], smooth: bool) -> None:
        self.centres, self.smooth = centres, smooth
        self._cuts = [(low + high) / 2 for low, high in pairwise(centres)]

    @classmethod
    def over(cls, column: Sequence[float], bins: int) -> Axis:
        if len(values := sorted(set(column))) <= bins:
            return cls(values, False)
        width = (values[-1] - values[0]) / bins
        return cls([values[0] + width * (n + 0.5) for n in range(bins)], True)

    def cell(self, value: float) -> int:
        return bisect(self._cuts, value)

    def around(self, value: float) -> list[tuple[int, float]]:
        above = bisect(self.centres, value)
        if not (self.smooth and 0 < above < len(self.centres)):
            return [(self.cell(value), 1.0)]
        low, high = self.centres[above - 1 : above + 1]
        share = (value - low) / (high - low)
        return [(above - 1, 1 - share), (above, share)]


class CellAbstraction(ObservedAbstraction):
    """Φ is interpolated between cells, so that an action too small to leave its cell is felt."""

    exact, listed = False, True

    def __init__(
        self,
        scale: Scale,
        graph: Graph,
        read: Callable[[object], list[float]],
        axes: list[Axis],
        live: list[Cell],
    ) -> None:
        super().__init__(scale, self._cell, graph.problem)
        self._read, self._axes, self._known = read, axes, _NearestKnownCell(live, axes)
        self._blends = sum(axis.smooth for axis in axes) <= MAX_BLENDED

    def _cell(self, obs: object) -> Cell:
        return self.observe(obs).state

    def observe(self, obs: object = None) -> ObservedState:
        values, known = self._read(obs), self._known
        corners = product(*map(Axis.around, self._axes, values)) if self._blends else ()
        pairs = (zip(*corner, strict=True) for corner in corners)
        blend = [(known[cell], math.prod(shares)) for cell, shares in pairs]
        return ObservedState(known[tuple(map(Axis.cell, self._axes, values))], obs, blend)


class _NearestKnownCell(dict[Cell, Cell]):
    """Rollouts cannot show that a cell is hopeless, so one with no known way counts as the nearest
    that has one."""

    def __init__(self, cells: list[Cell], axes: list[Axis]) -> None:
        super().__init__((cell, cell) for cell in cells)
        self._cells, self._sizes = cells, np.array([len(axis.centres) for axis in axes])
        self._places = np.array(cells) / self._sizes

    def __missing__(self, cell: Cell) -> Cell:
        gaps = np.square(self._places - np.array(cell) / self._sizes).sum(1)
        return self.setdefault(cell, self._cells[int(gaps.argmin())])
