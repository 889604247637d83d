"""What experience shows of the points: which is the agent, and which must be near which."""

from __future__ import annotations

import copy
import math
from itertools import combinations

import numpy as np

from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.rules import Approach
from llmguide.abstractions.described.walls import WallFinder

STEPS_READ, MOST_ROWS, MOST_COUNTED, SETTLING_STEPS = 32, 512, 10, 4000
LEAST_FOR_OFFSET, AGAINST_OFFSET = 3, 3.0
"""A fitted offset takes so many events, and loses so much of the logarithm of its odds."""
LEAST_REACH, ASIDE, CARRIED = 0.1, 0.8, 1.4
"""No pair counts as nearer than that share of its span. A pair without the agent has the second
weight, or the third if the agent walks: that it brought a thing says more than that it came."""


class Points:
    """It reads the first steps of each stretch.

    Attributes:
        axes: How many coordinates each point has. It is 0 until the point has been in sight.
        hub: The agent's own point.
        on_cells: Whether all coordinates are whole numbers.
        walls: Where the agent's point cannot pass.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, count = layout, len(layout.points)
        self.axes, self.walls = np.zeros(count, int), WallFinder()
        self._together, self._changes, self._ahead = np.zeros((3, count, count))
        self._moves, self._steps, self.hub = np.zeros(count), 0, 0
        self.on_cells = True
        self._spans: dict[tuple[int, int | None], float] = {}

    def copy(self) -> Points:
        """One whose `span` leaves this one's alone."""
        twin = copy.copy(self)
        twin._spans = dict(self._spans)
        return twin

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The points at the end of some rows, in the shape (rows, points, axes)."""
        count, axes = len(self.axes), self._layout.axes
        return rows[:, rows.shape[1] - count * axes :].reshape(len(rows), count, axes)

    def add_start(self, row: np.ndarray) -> None:
        self.axes = (~np.isnan(self.of(row[None])[0])).sum(1)

    def add(self, rows: np.ndarray, episodes: int) -> None:
        if not len(self.axes) or len(rows) < 2:
            return
        points = self.of(rows)
        self.axes = np.maximum(self.axes, (~np.isnan(points)).sum(2).max(0))
        some = np.nan_to_num(points[:STEPS_READ])
        self.on_cells &= bool((some == np.rint(some)).all())
        both = ~np.isnan(points[:STEPS_READ, :, 0])
        both = both[1:] & both[:-1]
        self._steps += len(both)
        self._moves += ((some[1:] != some[:-1]).any(2) & both).sum(0)
        apart, shifts = some[:, None] - some[:, :, None], some[1:] - some[:-1]
        squares, together = (apart**2).sum(3), both[:, :, None] & both[:, None]
        headings = shifts / np.maximum(np.linalg.norm(shifts, axis=2, keepdims=True), 1e-30)
        self._ahead += (np.einsum("tabx,tbx->tab", apart[1:], headings) * together).sum(0)
        self._together += together.sum(0)
        self._changes += (together & ~np.isclose(squares[1:], squares[:-1], 1e-4, 0)).sum(0)
        if self._steps <= SETTLING_STEPS or not self._changes.any():
            self.hub = self._find_hub()
        if self.axes[hub := self.hub] == 2 and self._moves[hub]:
            trail = points[rows[:, GOAL] == 0, hub, :2]  # To stay at the goal is not to be stuck.
            self.walls.add(hub, trail, points[0, self.axes == 2, :2], episodes)

    def _find_hub(self) -> int:
        """The point whose distances to the others change the most often, in early and aimless play.

        That holds where the agent moves among things, and where they are seen from the agent.
        """
        alike = self.axes[:, None] == self.axes
        in_sight = self._together.diagonal() / (self._steps or 1)
        changes = (self._changes * alike).sum(1) * in_sight**4
        return int((changes + 1e-3 * self._moves + 1e-6 / (self.axes + 1)).argmax())

    def behind(self, agent: int, thing: int) -> float:
        """How far behind a thing the agent is as that moves. It is near 0 if it is carried."""
        return round(float(self._ahead[agent, thing] / (self._moves[thing] or 1)), 4)

    def pairs(self) -> list[Approach]:
        """Those whose distance can change, each with the agent or the livelier point as mover."""
        hub, found = self.hub, []
        for one, other in combinations(range(len(self.axes)), 2):
            fixed = self._together[one, other] > 10 * STEPS_READ and not self._changes[one, other]
            movable = self._moves[one] + self._moves[other] > 0 or self._steps < 1000
            if self.axes[one] == self.axes[other] > 0 and (movable or not fixed):
                swap = other == hub or (one != hub and self._moves[other] > self._moves[one])
                found.append(Approach(other, one) if swap else Approach(one, other))
        return found

    def gaps(self, rows: np.ndarray, approach: Approach) -> np.ndarray:
        """From where the mover is to where it should be. NaN where a point is out of sight."""
        points = self.of(rows)[:, :, : len(approach.offset) or self.axes[approach.mover] or 2]
        target = 0 if approach.target is None else points[:, approach.target]
        return target - points[:, approach.mover] + np.array(approach.offset or 0.0)

    def distances(self, rows: np.ndarray, approach: Approach) -> np.ndarray:
        return np.nan_to_num(np.linalg.norm(self.gaps(rows, approach), axis=1), nan=np.inf)

    def span(self, rows: np.ndarray, approach: Approach) -> float:
        """A long distance for that pair. It does not shrink as the agent learns to close it."""
        distances, pair = (
            self.distances(rows[:: len(rows) // MOST_ROWS + 1], approach),
            approach[:2],
        )
        if len(known := distances[distances < math.inf]):
            self._spans[pair] = max(self._spans.get(pair, 0), float(np.quantile(known, 0.9)))
        return self._spans.get(pair) or 1.0

    def approach(self, events: np.ndarray, rows: np.ndarray, ready: np.ndarray) -> Approach | None:
        """The pair that is the nearest before these events, as a share of the ground that it spans.

        That is taken from the `rows`. A pair is passed over if it is as near in most of those that
        are `ready` for an event, as a thing that is carried is.
        """
        if not len(self.axes):
            return None
        pairs, hub = self.pairs(), self.hub
        places = [Approach(each, None) for each in np.flatnonzero(self._moves).tolist()]
        best, most = None, math.log(len(pairs) + 2)
        for pair in (*pairs, *places):
            gaps = self.gaps(events, pair)
            if np.isnan(gaps).any(1).mean() > 0.1:
                continue
            weight = 1.0 if pair.mover == hub else CARRIED if self._moves[hub] else ASIDE
            weight = ASIDE if pair.target is None else weight
            options = [] if pair.target is None else [(pair, 0.0)]
            if len(events) >= LEAST_FOR_OFFSET:
                offset = tuple((0.0 - np.nanmedian(gaps, 0)).round(4).tolist())
                options.append((pair._replace(offset=offset), AGAINST_OFFSET))
            for option, against in options:
                reach = np.sort(self.distances(events, option))[int(0.9 * len(events))]
                usual = (self.distances(ready[:MOST_ROWS], option) <= reach).sum() / (
                    len(ready[:MOST_ROWS]) + 1
                )
                share = max(reach / self.span(rows, option) + LEAST_REACH, usual) ** 2
                counted = min(len(events) - bool(against), MOST_COUNTED)
                if (worth := -counted * math.log(share) * weight - against) > most:
                    best, most = option, worth
        return best
