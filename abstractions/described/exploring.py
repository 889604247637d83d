"""Chooses what to aim at while the way to the goal is unknown.

Something new is likely to need things that are known already. So the agent is led to hold a set of
those, and to bring one pair of points together, and what it tries from there is left to chance.
The set favours what is new and what the guesses point to, and it keeps changing, so that nothing
useless can hold the agent up for good.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.described.evidence import Evidence
from llmguide.abstractions.described.names import GOAL
from llmguide.abstractions.described.points import Points
from llmguide.abstractions.described.rules import Approach, Guesses, Need

HOPS, DAMPING, LEAST_RELEVANCE = 8, 0.85, 0.1
FRESH = 24
"""A feature with fewer events is always aimed at."""
MOST_AIMS = 24
TURN_EPISODES, TURN_STEPS, REDRAWN = 16, 4000, 1 / 3
"""After both, that share of the features are drawn again: whether to aim at each, and how many."""
AMOUNTS, AMOUNT_CHANCES = (1, 2, 3, 4, 8), (0.4, 0.25, 0.2, 0.1, 0.05)
UNSEEN_NOVELTY, SEEN_NOVELTY = 2.0, 0.1
NEAR, PAIR_PATIENCE = 0.2, 30_000


class Explorer:
    def __init__(self, evidence: Evidence, points: Points, rng: np.random.Generator) -> None:
        self._evidence, self._points, self._rng = evidence, points, rng
        count = 2 * evidence.layout.size
        self._draws, self._amounts = rng.random(count), np.ones(count)
        self._turned = self._looked = 0, 0
        self._pair: Approach | None = None
        self._tried: dict[Approach, float] = {}
        self.turns = 0

    def turn(self) -> None:
        evidence, (episodes, steps) = self._evidence, self._turned
        if self._pair is not None:
            self._tried[self._pair] = self._tried.get(self._pair, 0) + evidence.steps - self._looked[1]
        self._looked = evidence.episodes, evidence.steps
        if evidence.episodes - episodes >= TURN_EPISODES and evidence.steps - steps >= TURN_STEPS:
            self._turned, count = self._looked, len(self._draws)
            again = self._rng.random(count) < REDRAWN
            self._draws[again] = self._rng.random(count)[again]
            self._amounts[again] = self._rng.choice(AMOUNTS, count, p=AMOUNT_CHANCES)[again]
            self.turns += 1

    def relevance(self, guesses: Guesses) -> np.ndarray:
        """For each variable, up to 1. It flows back from the goal through what is yet to be seen."""
        size, seen = self._evidence.layout.size, self._evidence.seen
        flow, total = np.zeros((2, size))
        flow[GOAL] = 1
        for _ in range(HOPS):
            sources, flow = flow, np.zeros(size)
            for subject, chances in guesses.items():
                if sources[subject] and (subject == GOAL or not seen[subject]):
                    flow[[*chances]] += DAMPING * sources[subject] * np.array([*chances.values()])
            total += flow
        within_reach = (seen[:size] > 0) | np.isin(np.arange(size), self._evidence.layout.points)
        if not (top := total[within_reach].max(initial=0) or total.max()):
            return np.full(size, 0.5)
        return LEAST_RELEVANCE + (1 - LEAST_RELEVANCE) * np.sqrt(np.minimum(total / top, 1))

    def novelty(self, relevance: np.ndarray) -> np.ndarray:
        evidence, size = self._evidence, len(relevance)
        worth = np.where(evidence.seen > 0, SEEN_NOVELTY, UNSEEN_NOVELTY)
        worth *= np.tile(evidence.whole * (0.5 + relevance / 2), 2)
        worth[size:] *= (evidence.seen[size:] == 0) & (evidence.least[:size] == 1)  # A flag's fall.
        worth[[GOAL, *(size + each for each in evidence.layout.points)]] = 0
        return worth

    def aims(self, relevance: np.ndarray, used: set[int]) -> list[Need]:
        """`used` has the variables that some step uses up, and whose fall is therefore no aim."""
        evidence, size = self._evidence, len(relevance)
        points, scores = evidence.layout.points, {}
        for feature in np.flatnonzero(evidence.seen).tolist():
            variable, seen = feature % size, evidence.seen[feature]
            if variable == GOAL or (feature >= size and (variable in used or variable in points)):
                continue
            usual = evidence.whole[variable] and (feature < size or evidence.is_flag(feature))
            chance = 1.0 if seen < FRESH else (0.25 + 0.65 * relevance[variable]) * (usual or 0.5)
            if self._draws[feature] < chance:
                freshness = 0.3 + 0.7 / (1 + seen / FRESH)
                scores[feature] = relevance[variable] * freshness * (usual or 0.3)
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:MOST_AIMS]
        return [self._aim(each, round(float(scores[each] / scores[best[0]]), 1) or 0.1) for each in best]

    def _aim(self, feature: int, weight: float) -> Need:
        evidence, size = self._evidence, self._evidence.layout.size
        least, most = float(evidence.least[feature]), float(evidence.most[feature])
        if not evidence.whole[feature % size] or feature >= size:
            beyond = 0 if evidence.is_flag(feature) else (most - least) / 10
            return Need(feature, most + beyond, when="earlier", weight=weight)
        if evidence.is_flag(feature):
            comes_and_goes = evidence.again_seen[feature] > evidence.seen[feature] / 2
            fleeting = comes_and_goes or feature in evidence.layout.points
            return Need(feature, most, when="earlier" if fleeting else "always", weight=weight)
        amount = self._amounts[feature] if evidence.gives[feature] < 8 else 1
        return Need(feature, min(least + float(amount), most + 1), weight=weight)

    def pair(self, relevance: np.ndarray) -> Approach | None:
        """Of the pairs that the guesses favour, one that has seldom been near and little tried."""
        points, layout, rows = self._points, self._evidence.layout, self._evidence.sample

        def promise(pair: Approach) -> float:
            assert pair.target is not None
            near = (points.distances(rows, pair) <= NEAR * points.span(rows, pair)).sum()
            meant = relevance[layout.points[pair.target]] * (1 if pair.mover == points.hub else 0.3)
            fatigue = 1 + self._tried.get(pair, 0) / PAIR_PATIENCE
            return meant / fatigue / (0.02 + near / (len(rows) + 1)) * (2 if pair == self._pair else 1)

        self._pair = max(points.pairs(), key=promise, default=None)
        return self._pair

    def rest(self) -> None:
        self._pair = None
