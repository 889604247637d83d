"""The rules that lead to the goal, as arrays, and how much of that work is left in a state."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llmguide.abstractions.described.counting import (
    ALWAYS,
    EARLIER,
    FIRST,
    IN_SIGHT,
    NEED,
    ON_ARRIVAL,
    READY,
    RISES,
    STATUS,
    STEP,
    new_sheet,
    work_in,
)
from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.rules import Approach, Need, Rule
from llmguide.abstractions.described.ways import Leg, Way

MOST_RISES = 10.0
"""A step that needs more rises than this counts as so many."""

FINISH = "finish"
_WHEN = {"always": ALWAYS, "first": FIRST, "earlier": EARLIER}
_NO_NOVELTY = np.zeros(0)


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

    def rises_left(self, row: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted rises that the goal still takes, and each step's status."""
        work, sheet = _count(row, start, self.layout, self.steps, self.needs)
        return work, sheet[STATUS]

    def share_done(self, row: np.ndarray, start: np.ndarray) -> float:
        """Of the rises that come before the goal's own."""
        left, whole = (self.rises_left(each, start)[0] - 1 for each in (row, start))
        return min(max(1 - left / whole, 0), 1) if whole > 0 else 1.0

    def work_left(
        self, row: np.ndarray, start: np.ndarray, sheet: np.ndarray
    ) -> tuple[float, int, Way | None]:
        """That, less credit for nearness and novelty. Then the next step or −1, and its way."""
        work, step = work_in(
            row, start, self.layout.size, self.steps, self.needs, self.novelty, sheet
        )
        best, most, waiting = None, 0.0, False
        for way in self.ways:
            # A guess at the goal's approach waits only for steps that have one of their own.
            status, guessed = sheet.item(STATUS, way.place), len(self.novelty) and not way.place
            if status == READY or (status and guessed and not waiting):
                waiting = True
                if (credit := way.credit(row)) > most:
                    best, most, step = way, credit, way.place
        return work - most, step, best


def in_order(goal: Rule, rule_of: Callable[[int], Rule]) -> dict[int, Rule]:
    """The rules that `goal` draws on, each before its needs. A cycle loses its last need."""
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
    backwards = [*done.items()][::-1]
    return dict(sorted(backwards, key=lambda item: not item[1].needs))


def _is_on_arrival(layout: Layout, rules: dict[int, Rule], rule: Rule, need: Need) -> bool:
    """To pay for letting go of a thing anywhere would undo the lesson of picking it up."""
    own = rules[need.feature]
    is_free = need.feature >= layout.size and not (own.needs or own.approach)
    return is_free and rule.approach is not None and need.when != "earlier"


def _tables(
    layout: Layout, rules: dict[int, Rule], ranges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`rules` are `in_order`, and `ranges` has how far each feature has varied."""
    places, steps, needs = {feature: place for place, feature in enumerate(rules)}, [], []
    weights = {GOAL: 1.0}
    for feature, rule in rules.items():
        for need in sorted(
            rule.needs, key=lambda each: (each.feature in layout.points, not each.uses)
        ):
            when = _WHEN[need.when]
            if need.feature in layout.points and when != EARLIER:
                when = IN_SIGHT
            elif feature in layout.points and need.uses:  # It is made again, not found again.
                when = ALWAYS
            if _is_on_arrival(layout, rules, rule, need):
                when, need = ON_ARRIVAL, need._replace(weight=0.0)
            needs.append((places[need.feature], need.level, need.uses, when))
            weights[need.feature] = max(
                weights.get(need.feature, 0), weights[feature] * need.weight
            )
        gives = rule.gives or float(ranges[feature]) or 1.0
        opposite = places.get(feature - layout.size, -1) if rule.gives else -1
        steps.append(
            (feature, gives, rule.gives is not None, weights[feature], opposite, len(needs))
        )
    return np.array(steps, STEP), np.array(needs, NEED)


def _count(
    row: np.ndarray, start: np.ndarray, layout: Layout, steps: np.ndarray, needs: np.ndarray
) -> tuple[float, np.ndarray]:
    sheet = new_sheet(len(steps))
    return work_in(row, start, layout.size, steps, needs, _NO_NOVELTY, sheet)[0], sheet


def rises_at(
    start: np.ndarray, layout: Layout, rules: dict[int, Rule], ranges: np.ndarray
) -> float:
    """How many these rules take from the start of an episode."""
    rises = _count(start, start, layout, *_tables(layout, rules, ranges))[1][RISES]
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
    steps, table = _tables(layout, rules, ranges)
    sheet = _count(start, start, layout, steps, table)[1]
    steps["weight"] *= np.minimum(MOST_RISES / np.maximum(sheet[RISES], 1), 1)
    length = max(work_in(start, start, layout.size, steps, table, novelty, sheet)[0], 1)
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
    plain = [way.place for way in ways], [leg[:-1] for leg in legs]
    parts = steps.tolist(), table.tolist(), plain, walls, novelty.tolist(), worth, length
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    phrases = tuple(_phrase(layout, feature, rule) for feature, rule in rules.items())
    return Agenda(layout, rules, steps, table, ways, novelty, worth, length, phrases, digest)


@lru_cache(16)
def blank_agenda(layout: Layout) -> Agenda:
    """For a problem that no planner has revised: it has only the goal."""
    rules = {GOAL: Rule()}
    steps, needs = _tables(layout, rules, np.ones(1))
    return Agenda(layout, rules, steps, needs, (), _NO_NOVELTY, 1.0, 1.0, (FINISH,), "")


def _phrase(layout: Layout, feature: int, rule: Rule) -> str:
    if feature == GOAL:
        return FINISH
    verb = "find" if feature in layout.points else "get" if rule.gives else "raise"
    return f"{'lower' if feature >= layout.size else verb} {layout.name(feature)}"
