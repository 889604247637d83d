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
import os
NEARNESS, LEAD = float(os.environ.get('N',.6)), 1 / 3
"""What being near is worth, in rises. Of that, so much goes to the agent's nearing what it moves."""
ARRIVAL, STEEPNESS = 0.3, 1.5

_ALWAYS, _FIRST, _EARLIER, _IN_SIGHT, _ON_ARRIVAL = range(5)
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

    def ends(self, row: np.ndarray) -> tuple[list[float], tuple[float, ...]]:
        """Where the mover is, and where it should be."""
        axes, there = len(self.offset), self.offset
        if self.target is not None:
            there = tuple(map(float.__add__, row[self.target : self.target + axes].tolist(), there))
        return row[self.mover : self.mover + axes].tolist(), there

    def nearness(self, row: np.ndarray) -> float:
        """From 1, down to 0 where a point is out of sight."""
        here, there = self.ends(row)
        distance = self.walls.distance(*here, *there) if self.walls else math.dist(here, there)
        return 0.0 if math.isnan(distance) else math.exp(-STEEPNESS * distance / self.span)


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
        near, share = self.leg.nearness(row), NEARNESS
        if self.lead:
            near = (1 - LEAD) * near + LEAD * self.lead.nearness(row)
        if self.on_arrival and all(row[need.feature] >= need.level for need in self.on_arrival):
            share += ARRIVAL
        return self.weight * share * near


@dataclass(frozen=True, eq=False)
class Agenda:
    """It never changes. A *step* raises one feature, and comes before the steps that it needs.

    Attributes:
        rules: By feature, in that order, with only the needs that are counted.
        ways: Of the steps that have an approach, with the goal's last.
        novelty: While it explores, what each feature's first rise in an episode is worth.
        worth: What the goal is worth, in the task's rewards.
        length: The work that is left at an episode's start.
    """

    layout: Layout
    rules: dict[int, Rule]
    steps: np.ndarray
    needs: np.ndarray
    ways: tuple[Way, ...]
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

    def work_left(self, row: np.ndarray, start: np.ndarray, status: np.ndarray) -> tuple[float, int, Way | None]:
        """That, less credit for being near and for novelty. Then the next step or −1, and its way."""
        size, exploring = self.layout.size, len(self.novelty)
        work, step, _ = _rises_left(row, start, size, self.steps, self.needs, status)
        best, most, waiting = None, 0.0, False
        for way in self.ways:
            # A guess at the goal's approach waits only for steps that have one of their own.
            if status[way.place] == READY or (exploring and not (way.place or waiting) and status[0]):
                waiting = True
                if (credit := way.credit(row)) > most:
                    best, most, step = way, credit, way.place
        if exploring:
            work += _novelty_left(row, start, size, self.novelty)
        return work - most, step, best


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


def _is_on_arrival(layout: Layout, rules: dict[int, Rule], rule: Rule, need: Need) -> bool:
    """To pay for letting go of a thing anywhere would undo the lesson of picking it up."""
    own = rules[need.feature]
    is_free = need.feature >= layout.size and not (own.needs or own.approach)
    return is_free and rule.approach is not None and need.when != "earlier"


def _tables(layout: Layout, rules: dict[int, Rule], ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rules` are `in_order`, and `ranges` has how far each feature has varied."""
    places, steps, needs = {feature: place for place, feature in enumerate(rules)}, [], []
    weights = {GOAL: 1.0}
    for feature, rule in rules.items():
        for need in sorted(rule.needs, key=lambda each: (each.feature in layout.points, not each.uses)):
            when = _WHEN[need.when]
            if need.feature in layout.points and when != _EARLIER:
                when = _IN_SIGHT
            elif feature in layout.points and need.uses:  # It is made again, not found again.
                when = _ALWAYS
            if _is_on_arrival(layout, rules, rule, need):
                when, need = _ON_ARRIVAL, need._replace(weight=0.0)
            needs.append((places[need.feature], need.level, need.uses, when))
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
    length = max(_rises_left(start, start, size, steps, table, status)[0], 1)
    length += _novelty_left(start, start, size, novelty)
    ways = tuple(
        Way(
            place,
            float(steps["weight"][place]),
            *legs_of(rule.approach),
            tuple(need for need in rule.needs if _is_on_arrival(layout, rules, rule, need)),
        )
        for place, rule in reversed([*enumerate(rules.values())])
        if rule.approach
    )
    legs = [leg for way in ways for leg in (way.leg, way.lead) if leg]
    walls = [leg.walls.tolls.tolist() for leg in legs if leg.walls][:1]
    plain = [way.place for way in ways], [leg[:4] for leg in legs]
    parts = steps.tolist(), table.tolist(), plain, walls, novelty.tolist(), worth, length
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    phrases = tuple(_phrase(layout, feature, rule) for feature, rule in rules.items())
    return Agenda(layout, rules, steps, table, ways, novelty, worth, length, phrases, digest)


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
        rises[place] += np.ceil(lacking - 1e-6) if step["whole"] else lacking
        status[place] = 0
        if rises[place] > 0:
            total += rises[place] * step["weight"]
            status[place], short, again = READY, False, highest > start[step["feature"]]
            for at in range(first, step["end"]):
                need = needs[at]
                other = steps[need["step"]]["feature"]
                if need["when"] == _EARLIER:
                    if not again and row[2 * size + other] < need["level"]:
                        once[need["step"]] = max(once[need["step"]], need["level"])
                        status[place] = PENDING
                elif need["when"] == _IN_SIGHT and status[place] == PENDING:
                    rises[need["step"]] += 1  # By then it may be out of sight, so staying pays nothing.
                elif need["when"] == _FIRST and again:
                    continue
                elif short and not need["uses"] and need["when"] != _ON_ARRIVAL:
                    # A place or a tool: it may be left for now, and coming back counts as a rise.
                    total += step["weight"]
                    if row[2 * size + other] < need["level"]:
                        once[need["step"]] = max(once[need["step"]], need["level"])
                else:
                    kept[need["step"]] = max(kept[need["step"]], need["level"] - need["uses"])
                    spent[need["step"]] += need["uses"] * np.ceil(rises[place])
                    if row[other] < need["level"] and need["when"] != _ON_ARRIVAL:
                        status[place], short = PENDING, short or need["uses"] > 0
            if status[place] == READY and step["weight"] > 0:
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
