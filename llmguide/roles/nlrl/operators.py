"""Evaluations in words, and the three operations on them, by rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from llmguide.roles.asking import best_of
from llmguide.roles.prompts import fill

_LABEL = " Verdict: "


def number_text(number: float) -> str:
    return f"{number + 0.0:.10g}"


@dataclass(frozen=True)
class Evaluation:
    """A reason and a verdict. The text is all that is kept, and the verdict is read from it."""

    text: str

    @classmethod
    def of(cls, reason: str, verdict: float) -> Evaluation:
        return cls(f"{reason}{_LABEL}{number_text(verdict)}")

    @cached_property
    def verdict(self) -> float:
        return float(self.text.rpartition(_LABEL)[2])

    @property
    def reason(self) -> str:
        return self.text.rpartition(_LABEL)[0]

    def __str__(self) -> str:
        return self.text


UNKNOWN = Evaluation.of(fill("value_unknown"), 0)
WeightedValues = Sequence[tuple[float, Evaluation]]


class ExactOperators:
    """Exact arithmetic, which is the oracle. A model's operators give None after a bad reply."""

    def combine(self, move: str, reward: float, later: Evaluation | None) -> Evaluation | None:
        """G2, in place of r + V(s′). There is no `later` if the episode ends."""
        if later is None:
            return Evaluation.of(fill("value_ends", move=move, reward=number_text(reward)), reward)
        step = fill("value_step", move=move, reward=number_text(reward))
        reason = fill("value_later", step=step, later=number_text(later.verdict))
        return self._sum(reason, step, reward, later)

    def aggregate(self, situation: str, outcomes: WeightedValues) -> Evaluation | None:
        """G1, in place of an expectation."""
        if len(outcomes) == 1:
            return outcomes[0][1]
        verdicts = [each.verdict for _, each in outcomes]
        span = {"low": f"{min(verdicts):.3g}", "high": f"{max(verdicts):.3g}"}
        return self._mean(fill("value_spread", count=len(outcomes), **span), situation, outcomes)

    def improve(
        self, situation: str, moves: Mapping[str, Evaluation], rng: np.random.Generator
    ) -> str | None:
        """I, in place of an argmax."""
        alike = len({each.verdict for each in moves.values()}) == 1
        weights = np.ones(len(moves)) if alike else self._best(situation, moves)
        return None if weights is None else best_of(list(moves), weights, rng)

    # A model replaces these three. An ending, a single outcome and a tie never come to them.

    def _sum(self, reason: str, step: str, reward: float, later: Evaluation) -> Evaluation | None:
        return Evaluation.of(reason, reward + later.verdict)

    def _mean(self, reason: str, situation: str, outcomes: WeightedValues) -> Evaluation | None:
        verdicts = [each.verdict for _, each in outcomes]
        return Evaluation.of(reason, np.average(verdicts, weights=[p for p, _ in outcomes]))

    def _best(self, situation: str, moves: Mapping[str, Evaluation]) -> np.ndarray | None:
        return np.array([each.verdict for each in moves.values()])
