"""The three operations, with each verdict chosen by a model from the world's list."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import numpy as np

from llmguide.core import Completion
from llmguide.models.answers import answer_in
from llmguide.roles.answers import option_in
from llmguide.roles.asking import Question, Questioner
from llmguide.roles.nlrl.operators import (
    Evaluation,
    ExactOperators,
    WeightedValues,
    number_text,
)
from llmguide.roles.nlrl.worlds import World
from llmguide.roles.prompts import fill

_LONGEST_REASON = 300
_EXAMPLES = 12


def operators_for(world: World, questioner: Questioner, rng: np.random.Generator) -> ExactOperators:
    kind = (
        RandomOperators
        if questioner.model is None
        else ScoringOperators
        if questioner.scores
        else ChatOperators
    )
    return kind(world, questioner, rng)


class RandomOperators(ExactOperators):
    """The control, whose verdicts and choices are drawn at random."""

    def __init__(self, world: World, questioner: Questioner, rng: np.random.Generator) -> None:
        self._world, self._questioner, self._rng = world, questioner, rng
        self._scale = np.array(sorted(world.verdicts), float)

    def _sum(self, reason: str, step: str, reward: float, later: Evaluation) -> Evaluation | None:
        return Evaluation.of(reason, self._rng.choice(self._scale))

    def _mean(self, reason: str, situation: str, outcomes: WeightedValues) -> Evaluation | None:
        return Evaluation.of(reason, self._rng.choice(self._scale))

    def _best(self, situation: str, moves: Mapping[str, Evaluation]) -> np.ndarray | None:
        return np.ones(len(moves))


class ChatOperators(RandomOperators):
    """The model reads the situation and the evaluations, and writes its own reasons."""

    def _sum(self, reason: str, step: str, reward: float, later: Evaluation) -> Evaluation | None:
        return self._judge(fill("combine_chat", step=step, later=later), "combine_lead")

    def _mean(self, reason: str, situation: str, outcomes: WeightedValues) -> Evaluation | None:
        lines = (fill("aggregate_chat", chance=chance, value=value) for chance, value in outcomes)
        return self._judge("\n".join([situation, *lines]), "aggregate_lead")

    def _best(self, situation: str, moves: Mapping[str, Evaluation]) -> np.ndarray | None:
        lines = (fill("improve_chat", move=move, value=value) for move, value in moves.items())
        return self._questioner.weigh(
            self._question("\n".join([situation, *lines]), "move_lead", moves)
        )

    def _judge(self, text: str, lead: str) -> Evaluation | None:
        question = self._question(text, lead, map(number_text, self._scale))
        return self._questioner.chat(question, fill("value_manner"), self._read)

    def _question(self, text: str, lead: str, options: Iterable[str]) -> Question:
        rules = fill("value_rules", task=self._world.rules).strip()
        return Question(rules, (), text, fill(lead), tuple(options))

    def _read(self, reply: Completion) -> Evaluation | None:
        if (verdict := option_in(reply, list(map(number_text, self._scale)))) is None:
            return None
        said = (answer_in(reply, with_reasons=True) or "").lower()
        before = re.split(r"verdict(?=\**:)", said, maxsplit=1)
        reason = before[0] if len(before) > 1 else said.rpartition("verdict")[0]
        reason = " ".join(reason.strip(" \n*#").split())
        return Evaluation.of(reason[:_LONGEST_REASON], float(verdict))


class ScoringOperators(RandomOperators):
    """The model reads the verdicts alone, as a formula after worked examples.

    A small model does far better so, and better again with costs than with negative numbers. The
    reasons are the rule's.
    """

    def __init__(self, world: World, questioner: Questioner, rng: np.random.Generator) -> None:
        super().__init__(world, questioner, rng)
        self._sign = -1 if self._scale[-1] <= 0 else 1
        self._extreme = "max" if self._sign > 0 else "min"
        draws, scale = np.random.default_rng(0), self._scale
        steps = [0, scale[0] - scale[1]] if scale[0] < 0 else [0]
        sums = [[draws.choice(steps), draws.choice(scale[1:])] for _ in range(_EXAMPLES)]
        lists = [draws.choice(scale, draws.integers(2, 5)).tolist() for _ in range(_EXAMPLES)]
        cases = {
            "": [(each, sum(each)) for each in sums],
            "mean": [(sorted(each), np.mean(each)) for each in lists],
            self._extreme: [(each[:2], max(each[:2])) for each in lists],
        }
        self._examples = {
            name: tuple(
                (self._formula(name, a), number_text(self._sign * self._nearest(b)))
                for a, b in pairs
            )
            for name, pairs in cases.items()
        }

    def _sum(self, reason: str, step: str, reward: float, later: Evaluation) -> Evaluation | None:
        if (weights := self._ask("", [reward, later.verdict], self._scale)) is None:
            return None
        return Evaluation.of(reason, self._scale[weights.argmax()])

    def _mean(self, reason: str, situation: str, outcomes: WeightedValues) -> Evaluation | None:
        """Unequal chances are shown as twelve draws at even quantiles."""
        verdicts, chances = np.array(sorted((each.verdict, p) for p, each in outcomes)).T
        if np.ptp(chances) > 1e-9:
            quantiles = chances.sum() * (np.arange(12) + 0.5) / 12
            verdicts = verdicts[np.searchsorted(chances.cumsum(), quantiles)]
        if (weights := self._ask("mean", verdicts, self._scale)) is None:
            return None
        return Evaluation.of(reason, self._nearest(weights @ self._scale))

    def _best(self, situation: str, moves: Mapping[str, Evaluation]) -> np.ndarray | None:
        """Two at a time, and in both orders, as a small model favours a place in the list."""
        best, *others = dict.fromkeys(each.verdict for each in moves.values())
        for other in others:
            pair = sorted([best, other])
            first, second = (self._ask(self._extreme, order, pair) for order in (pair, pair[::-1]))
            if first is None or second is None:
                return None
            best = pair[(first + second).argmax()]
        return np.array([each.verdict == best for each in moves.values()])

    def _ask(
        self, name: str, numbers: Iterable[float], options: Iterable[float]
    ) -> np.ndarray | None:
        shown = tuple(number_text(self._sign * each) for each in options)
        question = Question("", self._examples[name], self._formula(name, numbers), "", shown)
        return self._questioner.weigh(question)

    def _formula(self, name: str, numbers: Iterable[float]) -> str:
        shown = [number_text(self._sign * each) for each in numbers]
        return f"{name}({', '.join(shown)}) =" if name else f"{' + '.join(shown)} ="

    def _nearest(self, value: float) -> float:
        return float(self._scale[np.abs(self._scale - value).argmin()])
