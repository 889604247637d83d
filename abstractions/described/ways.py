"""How near a state is to where a step happens."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from llmguide.abstractions.described.rules import Need
from llmguide.abstractions.described.walls import Walls

NEARNESS, ARRIVAL = 0.9, 0.3
"""In rises: what being there is worth. Of that, so much waits for the needs `on_arrival`, and on a
grid of cells, where it takes an action of its own to use a thing, for that action."""
LEAD = 1 / 3
"""The share of that which goes to the agent's nearing a thing that it has to move."""
STEEPNESS, ROWS_MEASURED, MOST_DETOUR = 1.5, 32, 3

_COMPASS = [(math.cos(n * math.pi / 4), math.sin(n * math.pi / 4)) for n in range(8)]

Ends = tuple[Sequence[float], Sequence[float]]
"""Where a point is, and where it should be."""


class Leg(NamedTuple):
    """An `Approach` as places in a row.

    Attributes:
        span: A long distance for it.
        behind: For the agent's leg to a thing that it moves: how far behind that it must be.
    """

    mover: int
    target: int | None
    offset: tuple[float, ...]
    span: float
    behind: float
    on_cells: bool
    walls: Walls | None = None

    def ends(self, row: np.ndarray) -> Ends:
        axes, there = len(self.offset), self.offset
        if self.target is not None:
            there = tuple(map(float.__add__, row[self.target : self.target + axes].tolist(), there))
        return row[self.mover : self.mover + axes].tolist(), there

    def nearness(self, here: Sequence[float], there: Sequence[float]) -> float:
        """From 1, down to 0 where a point is out of sight."""
        if math.isnan(distance := math.dist(here, there)):
            return 0.0
        if self.walls:  # The long ways round are the hard ones, so it must not flatten out there.
            return 1 - math.tanh(self.walls.distance(*here, *there) / self.span)
        return math.exp(-STEEPNESS * distance / self.span)

    def heading(self, here: Sequence[float], there: Sequence[float]) -> np.ndarray:
        """The direction to take, of any length. It is 0 where a point is out of sight."""
        straight = np.subtract(there, here)
        if self.walls is None or np.isnan(straight).any():
            return np.nan_to_num(straight)
        (x, y), step = here, 0.4 * self.walls.cell
        left = [self.walls.distance(x + step * dx, y + step * dy, *there) for dx, dy in _COMPASS]
        return np.array(_COMPASS[left.index(min(left))])

    def round_walls(self, walls: Walls, rows: np.ndarray) -> Leg:
        """With a span that is measured round them too, in some of these rows."""
        ends = map(self.ends, rows[:: len(rows) // ROWS_MEASURED + 1])
        ways = [walls.distance(*here, *there) for here, there in ends]
        long = np.quantile([0, *(way for way in ways if not math.isnan(way))], 0.9)
        return self._replace(
            span=float(np.clip(long, self.span, MOST_DETOUR * self.span)), walls=walls
        )


class Way(NamedTuple):
    """The approach of the step at `place`.

    Attributes:
        lead: The agent's own leg, if the mover is another thing.
        on_arrival: Needs that count only as it gets near, such as having free hands.
    """

    place: int
    weight: float
    leg: Leg
    lead: Leg | None
    on_arrival: tuple[Need, ...]

    def credit(self, row: np.ndarray) -> float:
        near, share = self.leg.nearness(*self.leg.ends(row)), NEARNESS
        if self.lead:
            near = (1 - LEAD) * near + LEAD * self.lead.nearness(*self.agents_ends(row))
        if self.on_arrival:
            share -= ARRIVAL * any(row[need.feature] < need.level for need in self.on_arrival)
        elif self.leg.on_cells:
            share -= ARRIVAL
        return self.weight * share * near

    def agents_ends(self, row: np.ndarray) -> Ends:
        thing, there = self.leg.ends(row)
        if not self.lead:
            return thing, there
        back = self.lead.behind / (math.dist(thing, there) or 1)
        return self.lead.ends(row)[0], [
            a - back * (b - a) for a, b in zip(thing, there, strict=True)
        ]
