"""The chance that a skill works, learned from tries and their captions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import optimize, sparse, special

from llmguide.roles.episodes import Try

_FILLER = frozenset(("a", "an", "the", "to", "on", "in", "up", "next"))
_PENALTY = 0.1


class SuccessPredictor:
    """A logistic regression on the caption's phrases of up to three words, for each verb.

    Words that the skill names are masked by their place in it. So what is learned of "pick up
    the cup" beside a cup carries over to any other thing.
    """

    def __init__(self, tries: Sequence[Try]) -> None:
        known = dict.fromkeys(f for each in tries for f in _features(each.situation, each.skill))
        self._columns = {feature: column for column, feature in enumerate(known)}
        inputs = self._matrix((each.situation, each.skill) for each in tries)
        worked = np.array([each.worked for each in tries], float)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = inputs @ weights
            value = (np.logaddexp(0, logits) - worked * logits).sum()
            slope = inputs.T @ (special.expit(logits) - worked)
            return value + _PENALTY * weights @ weights / 2, slope + _PENALTY * weights

        self._weights = optimize.minimize(loss, np.zeros(len(known)), jac=True, method="L-BFGS-B").x

    def __call__(self, situation: str, skills: Sequence[str]) -> np.ndarray:
        return special.expit(self._matrix((situation, skill) for skill in skills) @ self._weights)

    def _matrix(self, pairs: Iterable[tuple[str, str]]) -> sparse.csr_array:
        rows = [[self._columns[f] for f in _features(*p) if f in self._columns] for p in pairs]
        ends, columns = np.cumsum([0, *map(len, rows)]), [c for row in rows for c in row]
        shape = len(rows), len(self._columns)
        return sparse.csr_array((np.ones(len(columns)), np.array(columns, int), ends), shape)


def _features(situation: str, skill: str) -> list[tuple[str, ...]]:
    verb, *rest = re.findall(r"\w+", skill.lower()) or [skill]
    masks = {word: f"#{n}" for n, word in enumerate(w for w in rest if w not in _FILLER)}
    words = [masks.get(w, w) for w in re.findall(r"\w+|\.", situation.lower()) if w not in _FILLER]
    runs = (words[start : start + n] for n in (1, 2, 3) for start in range(len(words) - n + 1))
    return list(dict.fromkeys([(verb,), ("", skill), *((verb, *run) for run in runs)]))
