"""The rules that lead to the goal, as arrays, and how much of that work is left in a state."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.rules import Approach, Need, Rule
from llmguide.abstractions.described.walls import Walls
from llmguide.abstractions.jit import kernel

MOST_RISES = 10.0
"""A step that needs more rises than this counts as so many."""
REAL_RISES = 3.0
"""The whole range of a real number counts as so many."""
NEARNESS, LEAD = 0.9, 1 / 3
"""What being near is worth, in rises. Of that, so much goes to the agent's nearing what it moves."""

_ALWAYS, _FIRST, _EARLIER = range(3)
_WHEN = {"always": _ALWAYS, "first": _FIRST, "earlier": _EARLIER}
STEP = np.dtype(
    [("feature", "i8"), ("gives", "f8"), ("whole", "?"), ("weight", "f8"), ("opposite", "i8"), ("end", "i8")],
    align=True,
)
NEED = np.dtype([("step", "i8"), ("level", "f8"), ("uses", "f8"), ("when", "i8")])
PENDING, READY = 1, 2


class Leg(NamedTuple):
    """An `Approach` as places in a row. `span` is a long distance for it."""

    mover: int
    target: int | None
    offset: tuple[float, ...]
    span: float
    walls: Walls | None

    def nearness(self, row: np.ndarray) -> float:
        """From 1, down to 0 where a point is out of sight."""
        axes = len(self.offset)
        here, there = row[self.mover : self.mover + axes].tolist(), self.offset
        if self.target is not None:
            seen = row[self.target : self.target + axes].tolist()
            there = tuple(map(float.__add__, seen, there))
        distance = self.walls.distance(*here, *there) if self.walls else math.dist(here, there)
        return 0.0 if math.isnan(distance) else math.exp(-1.5 * distance / self.span)


@dataclass(frozen=True, eq=False)
class Agenda:
    """It never changes. A *step* raises one feature, and comes before the steps that it needs.

    Attributes:
        rules: By feature, in that order, with only the needs that are counted.
        legs: For each step with an approach, that and perhaps the agent's own.
        novelty: While it explores, what each feature's first rise in an episode is worth.
        worth: What the goal is worth, in the task's rewards.
        length: The work that is left at an episode's start.
    """

    layout: Layout
    rules: dict[int, Rule]
    steps: np.ndarray
    needs: np.ndarray
    legs: dict[int, tuple[Leg, Leg | None]]
    novelty: np.ndarray
    worth: float
    length: float
    phrases: tuple[str, ...]
    digest: str

    def rises_left(self, row: np.ndarray, start: np.ndarray, status: np.ndarray) -> float:
        """The weighted rises that the goal still takes. It fills in each step's `status`."""
        return _rises_left(row, start, self.layout.size, self.steps, self.needs, status)[0]

    def share_done(self, row: np.ndarray, start: np.ndarray) -> float:
        """Of the rises that come before the goal's own."""
        status = np.zeros(len(self.steps), np.uint8)
        left, whole = (self.rises_left(each, start, status) - 1 for each in (row, start))
        return min(max(1 - left / whole, 0), 1) if whole > 0 else 1.0

    def work_left(self, row: np.ndarray, start: np.ndarray, status: np.ndarray) -> tuple[float, int]:
        """That, less credit for being near and for novelty. And the next step, or −1."""
        size = self.layout.size
        work, step, _ = _rises_left(row, start, size, self.steps, self.needs, status)
        credit, nearing = 0.0, False
        for each, (leg, lead) in self.legs.items():
            # A guess at the goal's approach waits only for steps that have one of their own.
            guessed = each == 0 and len(self.novelty) and status[0] and not nearing
            if status[each] == READY or guessed:
                near, nearing = leg.nearness(row), True
                near = (1 - LEAD) * near + LEAD * lead.nearness(row) if lead else near
                credit = max(credit, near * self.steps[each]["weight"])
        if len(self.novelty):
            work += _novelty_left(row, start, size, self.novelty)
        return work - NEARNESS * credit, step


def in_order(goal: Rule, rule_of: Callable[[int], Rule]) -> dict[int, Rule]:
    """The rules that `goal` draws on, each before those that it needs. A cycle loses its last need."""
    done: dict[int, Rule] = {}
    path = {GOAL: (goal, iter(goal.needs), list[Need]())}
    while path:
        feature = next(reversed(path))
        rule, rest, kept = path[feature]
        if (need := next(rest, None)) is None:
            done[feature] = Rule(tuple(kept), rule.gives, rule.approach)
            del path[feature]
        elif need.feature not in path:
            kept.append(need)
            if need.feature not in done:
                found = rule_of(need.feature)
                path[need.feature] = found, iter(found.needs), []
    return dict(sorted(reversed(done.items()), key=lambda item: not item[1].needs))


def _tables(layout: Layout, rules: dict[int, Rule], ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rules` are `in_order`, and `ranges` has how far each feature has varied."""
    places, steps, needs = {feature: place for place, feature in enumerate(rules)}, [], []
    weights = {GOAL: 1.0}
    for feature, rule in rules.items():
        for need in rule.needs:
            needs.append((places[need.feature], need.level, need.uses, _WHEN[need.when]))
            weights[need.feature] = max(weights.get(need.feature, 0), weights[feature] * need.weight)
        gives = rule.gives or float(ranges[feature]) / REAL_RISES or 1.0
        opposite = places.get(feature - layout.size, -1) if rule.gives else -1
        steps.append((feature, gives, rule.gives is not None, weights[feature], opposite, len(needs)))
    return np.array(steps, STEP), np.array(needs, NEED)


def rises_at(start: np.ndarray, layout: Layout, rules: dict[int, Rule], ranges: np.ndarray) -> float:
    """How many these rules take from the start of an episode."""
    status = np.zeros(len(rules), np.uint8)
    rises = _rises_left(start, start, layout.size, *_tables(layout, rules, ranges), status)[2]
    return float(np.minimum(rises, MOST_RISES).sum())


def agenda_of(
    layout: Layout,
    rules: dict[int, Rule],
    ranges: np.ndarray,
    legs_of: Callable[[Approach], tuple[Leg, Leg | None]],
    novelty: np.ndarray,
    worth: float,
    start: np.ndarray,
) -> Agenda:
    (steps, table), size = _tables(layout, rules, ranges), layout.size
    status = np.zeros(len(steps), np.uint8)
    rises = _rises_left(start, start, size, steps, table, status)[2]
    steps["weight"] *= np.minimum(MOST_RISES / np.maximum(rises, 1), 1)
    length = max(float(rises @ steps["weight"]), 1) + _novelty_left(start, start, size, novelty)
    approaches = reversed([(place, rule.approach) for place, rule in enumerate(rules.values())])
    legs = {place: legs_of(approach) for place, approach in approaches if approach}
    walls = [leg.walls.tolls.tolist() for leg, _ in legs.values() if leg.walls][:1]
    plain = [[leg and leg[:4] for leg in pair] for pair in legs.values()]
    parts = steps.tolist(), table.tolist(), plain, walls, novelty.tolist(), worth, length
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    phrases = tuple(_phrase(layout, feature, rule) for feature, rule in rules.items())
    return Agenda(layout, rules, steps, table, legs, novelty, worth, length, phrases, digest)


@lru_cache(16)
def blank_agenda(layout: Layout) -> Agenda:
    """For a problem that no planner has revised: it has only the goal."""
    row, nothing = np.zeros(layout.width, np.float32), np.zeros(0)
    return agenda_of(layout, {GOAL: Rule()}, nothing, {}.__getitem__, nothing, 1.0, row)


def _phrase(layout: Layout, feature: int, rule: Rule) -> str:
    if feature == GOAL:
        return "finish"
    verb = "find" if feature in layout.points else "get" if rule.gives else "raise"
    return f"{'lower' if feature >= layout.size else verb} {layout.name(feature)}"


@kernel
def _rises_left(
    row: np.ndarray,
    start: np.ndarray,
    size: int,
    steps: np.ndarray,
    needs: np.ndarray,
    status: np.ndarray,
) -> tuple[float, int, np.ndarray]:
    """A bill of materials: each step's demand gives its rises, and those the demand for its needs.

    Gives their weighted sum, the deepest step that is ready, and the rises of each.
    """
    count, total, following, first = len(steps), 0.0, -1, 0
    kept, once = np.full(count, -np.inf), np.full(count, -np.inf)
    spent, rises = np.zeros(count), np.zeros(count)
    kept[0] = 1
    for place in range(count):
        step = steps[place]
        have, highest = row[step["feature"]], row[2 * size + step["feature"]]
        wanted = max(kept[place] + spent[place], once[place])
        if step["opposite"] >= 0 and kept[step["opposite"]] + wanted > 0:
            have = min(have, -kept[step["opposite"]])  # It must first go the other way.
        lacking = max(wanted - have, 0.0) / step["gives"]
        rises[place] = np.ceil(lacking - 1e-6) if step["whole"] else lacking
        status[place] = 0
        if rises[place] > 0:
            total += rises[place] * step["weight"]
            status[place], again = READY, highest > start[step["feature"]]
            for at in range(first, step["end"]):
                need = needs[at]
                other = steps[need["step"]]["feature"]
                if need["when"] == _EARLIER:
                    if not again and row[2 * size + other] < need["level"]:
                        once[need["step"]] = max(once[need["step"]], need["level"])
                        status[place] = PENDING
                elif need["when"] == _ALWAYS or not again:
                    kept[need["step"]] = max(kept[need["step"]], need["level"] - need["uses"])
                    spent[need["step"]] += need["uses"] * np.ceil(rises[place])
                    if row[other] < need["level"]:
                        status[place] = PENDING
            if status[place] == READY:
                following = place
        first = step["end"]
    return total, following, rises


@kernel
def _novelty_left(row: np.ndarray, start: np.ndarray, size: int, novelty: np.ndarray) -> float:
    """It shrinks with each feature that has risen, and is never used up."""
    gained, most = 0.0, min(novelty.sum(), 4.0)
    for feature in range(len(novelty)):
        if row[2 * size + feature] > start[feature]:
            gained += novelty[feature]
    return most * math.exp(-gained / (2 * most)) * 2 if most else 0.0
