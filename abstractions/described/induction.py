"""Finds a feature's rule in the evidence.

A condition that held before each of n events, and that holds in a share p of the steps at which
an event was still to come, would do so by chance with probability pⁿ. It is taken for a need when
1/pⁿ outweighs the odds against it, which a model's guess shortens.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from llmguide.abstractions.described.evidence import Evidence
from llmguide.abstractions.described.names import GOAL
from llmguide.abstractions.described.points import Points
from llmguide.abstractions.described.rules import Need, Rule, When

MOST_COUNTED = 10
"""A policy has habits, so its episodes are not independent. More events than this add nothing."""
GUESS_ODDS, UNUSUAL = 30.0, 3.0
"""What a sure guess multiplies the odds by. The other is taken from their logarithm, for a
need that is more than "have some"."""
LEAST_FOR_UNUSUAL, MOST_NEEDS, BEST_ODDS = 4, 12, 0.7


def induced_rule(
    evidence: Evidence, points: Points, feature: int, chances: Mapping[int, float]
) -> Rule:
    """`chances` has the guesses of the variables that it needs."""
    layout, sample = evidence.layout, evidence.sample
    count, before, falls = evidence.seen[feature], evidence.always[feature], evidence.falls(feature)
    used = [
        Need(each, float(evidence.least[each] + falls[each]), float(falls[each]))
        for each in evidence.uses(feature)
    ]
    rows = evidence.waiting(feature)
    for need in used:
        rows = rows & (sample[:, need.feature] >= need.level)
    known = {feature % layout.size, GOAL, *(need.feature for need in used)}
    options = list(_options(evidence, feature, before, known, chances))
    kept = []
    if options:
        columns, levels, odds = map(np.array, zip(*options, strict=True))
        holds = sample[np.ix_(rows, columns)] >= levels
        chosen = _explaining(holds, odds, min(count, MOST_COUNTED))
        rows[rows] = holds[:, chosen].all(1)
        kept = [(int(columns[each]), float(levels[each])) for each in chosen]
    needs = [*used, *(Need(at % (2 * layout.size), level) for at, level in kept)]
    early = [False] * len(used) + [at >= 2 * layout.size for at, _ in kept]
    return Rule(
        tuple(
            need._replace(when=_when(evidence, feature, need, earlier))
            for need, earlier in zip(needs, early, strict=True)
        ),
        float(evidence.gives[feature]) if evidence.whole[feature % layout.size] else None,
        points.approach(evidence.places[feature, : evidence.seen[feature]], sample, sample[rows]),
    )


def _when(evidence: Evidence, feature: int, need: Need, earlier: bool) -> When:
    if earlier:
        return "earlier"
    return "always" if evidence.again[feature, need.feature] >= need.level else "first"


def _options(
    evidence: Evidence,
    feature: int,
    before: np.ndarray,
    known: set[int],
    chances: Mapping[int, float],
) -> Iterator[tuple[int, float, float]]:
    """The conditions that all its events met: a place in a row, a level, and log odds."""
    layout, size = evidence.layout, evidence.layout.size
    least = np.tile(evidence.least, 2)
    for at in np.flatnonzero((before > least) & (before < np.inf)).tolist():
        variable, rises, now = at % size, at % (2 * size) < size, at < 2 * size
        if variable in known or (variable in layout.points and not rises):
            continue
        if variable in layout.points and now and not evidence.uses(at):
            continue  # That it is in sight is part of being near it, unless it has to be made.
        if not (
            rises
            or evidence.seen[size + variable]
            or np.inf > before[2 * size + variable] > least[variable]
        ):
            continue  # It has only not risen yet, which may be no more than the policy's habit.
        levels = {}
        if not evidence.whole[variable] and evidence.seen[feature] > 1:
            levels[float(before[at])] = UNUSUAL / 2
        elif now and evidence.seen[feature] >= LEAST_FOR_UNUSUAL:
            levels[float(before[at])] = UNUSUAL
        if evidence.whole[variable] and (rises or evidence.is_flag(variable)):
            levels[float(least[at] + 1)] = 0.0 if rises else UNUSUAL / 2
        odds = math.log(min((1 + GUESS_ODDS * chances.get(variable, 0.0)) / (size + 4), BEST_ODDS))
        for level, against in levels.items():
            yield at, level, odds - against


def _explaining(holds: np.ndarray, odds: np.ndarray, count: int) -> list[int]:
    """The columns that together rule out the most rows, and each of which is worth its odds."""
    chosen: list[int] = []

    def worth(given: list[int]) -> np.ndarray:
        rows = holds[holds[:, given].all(1)]
        return count * np.log((len(rows) + 1) / (rows.sum(0) + 1)) + odds

    while len(chosen) < MOST_NEEDS:
        (values := worth(chosen))[chosen] = 0
        if values.max() <= 0:
            break
        chosen.append(int(values.argmax()))
    for column in chosen[:-1]:
        if worth([each for each in chosen if each != column])[column] <= 0:
            chosen.remove(column)
    return chosen


def landmarks(evidence: Evidence, feature: int) -> list[int]:
    """The flags and counts that every episode had raised before that feature's event."""
    size = evidence.layout.size
    highest = evidence.always[feature, 2 * size : 3 * size]
    raised = (highest > evidence.least[:size]) & (highest < np.inf)
    return np.flatnonzero(raised & evidence.whole & (evidence.seen[:size] > 0)).tolist()
