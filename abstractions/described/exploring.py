"""Chooses what to aim at while the way to the goal is unknown.

Something new is likely to need a few things that are known already. So the agent is led to hold
things that it has seldom held together, and to bring one pair of points close. What it tries from
there is left to chance. Guesses only change the order, so every such set has its turn.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from llmguide.abstractions.described.agenda import in_order, rises_at
from llmguide.abstractions.described.evidence import Evidence
from llmguide.abstractions.described.names import GOAL
from llmguide.abstractions.described.points import Points
from llmguide.abstractions.described.rules import Approach, Guesses, Need, Rule, When

HOPS, DAMPING, LEAST_RELEVANCE = 8, 0.85, 0.1
MOST_OPTIONS, MOST_AIMS = 96, 16
AMOUNTS = {1: 1.0, 2: 0.3, 3: 0.2, 4: 0.08, 8: 0.03}
"""How likely a count is to be needed so many times over."""
USED, EXTREME = 0.6, 0.3
"""Factors for an aim at what has a use already or is only in sight, and at a number's extreme."""
HELD_STEPS, TRIED_SHARE = 50, 0.02
"""Holding two things for so many steps halves their promise. A step of trying counts a share."""
HABIT = 1.5
"""A factor for the present aims, since a policy takes time to learn others."""
FIRST_ROOM, ENOUGH = 20.0, 0.8
"""The rises that it first asks of an episode. That grows while episodes do this share of them."""
MASTERY_EPISODES = 32
UNSEEN_NOVELTY, SEEN_NOVELTY = 2.0, 0.1
NEAR, PAIR_PATIENCE = 0.3, 20_000


class Explorer:
    def __init__(self, evidence: Evidence, points: Points) -> None:
        self._evidence, self._points = evidence, points
        self._room, self._steps = FIRST_ROOM, 0
        self.mastery = 1.0
        self._aims: list[Need] = []
        self._depths: dict[int, int] = {}
        self._pair: Approach | None = None
        self._aims_tried: Counter[tuple[Need, Need]] = Counter()
        self._pairs_tried: Counter[Approach | None] = Counter()

    def take_stock(self) -> None:
        """Count the steps since the last choice against what it chose."""
        steps, self._steps = self._evidence.steps - self._steps, self._evidence.steps
        self._pairs_tried[self._pair] += steps
        self._aims_tried.update({(a, b): steps for a in self._aims for b in self._aims})

    def rest(self, aims: bool, pair: bool) -> None:
        self._aims, self._pair = [] if aims else self._aims, None if pair else self._pair

    def note_ending(self, done: float) -> None:
        """`done` is the share of its agenda that an episode had done when it ended."""
        self.mastery += (done - self.mastery) / MASTERY_EPISODES
        self._room = float(np.clip(self._room * np.exp(0.1 * (done - ENOUGH)), 4, 200))

    def relevance(self, guesses: Guesses) -> np.ndarray:
        """For each variable, up to 1. It flows back from the goal through what is yet unseen."""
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

    def aims(
        self, relevance: np.ndarray, rule_of: Callable[[int], Rule], start: np.ndarray
    ) -> list[Need]:
        """The most promising two, and then those that add the most, while episodes have room."""
        options = dict(self._options(relevance, rule_of))
        if not (needs := list(options)):
            return []
        priors, held = np.array([*options.values()]), self._held(needs)
        alone = priors / (HELD_STEPS + self._steps_per_row * held.sum(0))
        best = np.argsort(-alone, kind="stable")[:MOST_OPTIONS]
        needs, priors, held = [needs[each] for each in best], priors[best], held[:, best]
        spent = self._steps_per_row * held.T @ held
        places = {need: place for place, need in enumerate(needs)}
        for (one, other), steps in self._aims_tried.items():
            if one in places and other in places:
                spent[places[one], places[other]] += TRIED_SHARE * steps
        promise = np.outer(priors, priors) / (HELD_STEPS + spent)
        features = np.array([need.feature for need in needs])
        promise[(features[:, None] == features) & ~np.eye(len(needs), dtype=bool)] = 0
        levels, least = np.array([need.level for need in needs]), self._evidence.least[features]
        costs = (
            np.clip(levels - least, 1, 8)
            * np.array([self._depths[f] for f in features.tolist()]) ** 0.5
        )
        chosen = sorted({*map(int, np.unravel_index(promise.argmax(), promise.shape))})
        for _ in range(MOST_AIMS):
            gains = (promise[chosen].sum(0) + promise.diagonal()) / costs
            for each in chosen:
                gains[(features == features[each]) & (levels <= levels[each])] = 0
            if not gains.any():
                break
            chosen.append(int(gains.argmax()))
            rules = in_order(Rule(tuple(needs[each] for each in chosen)), rule_of)
            if rises_at(start, self._evidence.layout, rules, self._evidence.ranges) > self._room:
                chosen.pop()
                break
        self._aims, shares = [needs[each] for each in chosen], promise[chosen][:, chosen].max(1)
        weights = np.maximum((shares / shares.max()) ** 0.3, 0.2).round(1).tolist()
        return [need._replace(weight=w) for need, w in zip(self._aims, weights, strict=True)]

    @property
    def _steps_per_row(self) -> float:
        return self._evidence.steps / len(self._evidence.sample)

    def _held(self, needs: list[Need]) -> np.ndarray:
        shift = 2 * self._evidence.layout.size
        columns = [need.feature + shift * (need.when == "earlier") for need in needs]
        levels = np.array([need.level for need in needs], np.float32)
        return (self._evidence.sample[:, columns] >= levels).astype(np.float32)

    def _options(
        self, relevance: np.ndarray, rule_of: Callable[[int], Rule]
    ) -> Iterator[tuple[Need, float]]:
        """What could be aimed at, and how likely it is needed. Deep things are the likelier."""
        evidence, size = self._evidence, len(relevance)
        used, points, most = evidence.used_up(), evidence.layout.points, evidence.most
        for feature in np.flatnonzero(evidence.seen).tolist():
            variable, least, top = (
                feature % size,
                float(evidence.least[feature]),
                float(most[feature]),
            )
            aside = variable in used or variable in points
            if variable == GOAL or (feature >= size and aside):
                continue
            self._depths[feature] = depth = len(in_order(Rule((Need(feature, top),)), rule_of)) - 1
            prior = relevance[variable] * depth**0.5 * (USED if aside else 1)
            if evidence.is_flag(feature):
                fleeting = evidence.again_seen[feature] > evidence.seen[feature] / 2
                when: When = "earlier" if fleeting or variable in points else "always"
                yield Need(feature, top, when=when), prior * (HABIT if self._is_aim(feature) else 1)
            elif evidence.whole[variable] and feature < size:
                for amount, chance in AMOUNTS.items():
                    if amount == 1 or evidence.gives[feature] < amount <= top - least + 1:
                        need = Need(feature, least + amount)
                        yield need, prior * chance * (HABIT if need in self._aims else 1)
            else:
                short = 0 if evidence.whole[variable] else (top - least) / 50
                yield Need(feature, top - short, when="earlier"), prior * EXTREME

    def _is_aim(self, feature: int) -> bool:
        return any(need.feature == feature for need in self._aims)

    def pair(self, relevance: np.ndarray, explained: set[Approach]) -> Approach | None:
        """Of the pairs that the guesses favour, one that has seldom been near and little tried.

        Those that are `explained` are known to do something else already.
        """
        points, layout, rows = self._points, self._evidence.layout, self._evidence.sample

        def promise(pair: Approach) -> float:
            assert pair.target is not None
            near = (points.distances(rows, pair) <= NEAR * points.span(rows, pair)).sum()
            meant = relevance[layout.points[pair.target]] * (1 if pair.mover == points.hub else 0.3)
            fatigue = 1 + self._pairs_tried[pair] / PAIR_PATIENCE
            habit = (HABIT if pair == self._pair else 1) * (0.3 if pair in explained else 1)
            return meant * habit / fatigue / (0.02 + near / (len(rows) + 1))

        self._pair = max(points.pairs(), key=promise, default=None)
        return self._pair
