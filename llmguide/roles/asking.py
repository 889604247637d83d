"""Puts a role's questions to a model, once each, and keeps the account."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from llmguide.core import Completion, Cost, LanguageModel, Message
from llmguide.models.loading import model_with
from llmguide.models.options import AskingOptions
from llmguide.planners.prompts import exchange
from llmguide.roles.answers import option_in
from llmguide.roles.prompts import fill

MAX_CALLS = 10_000
MAX_REMEMBERED = 200_000

ModelSpec = str | LanguageModel | Callable[..., Any] | None
"""A model, a function that stands in its place as an oracle, or None for the control."""


@dataclass
class Account:
    """What a role has asked.

    Attributes:
        source: The model's name, "oracle", or "none" for the control.
        questions: The distinct questions put to the model.
        unreadable: The replies that held no answer.
        unanswered: How often the role went without an answer, as such a question can recur.
        cost: As a planner's.
    """

    source: str
    questions: int = 0
    unreadable: int = 0
    unanswered: int = 0
    cost: Cost = field(default_factory=Cost)

    @classmethod
    def total(cls, accounts: Sequence[Account]) -> Account | None:
        if not accounts:
            return None
        sources, *counts, costs = zip(*(vars(each).values() for each in accounts), strict=True)
        sums: list[Any] = [*map(sum, counts), sum(costs, Cost())]
        return cls(", ".join(dict.fromkeys(sources)), *sums)


class Question(NamedTuple):
    """An answer follows `lead`. `examples` are situations with their answers."""

    rules: str
    examples: tuple[tuple[str, str], ...]
    situation: str
    lead: str
    options: tuple[str, ...] = ()

    def prompt(self) -> str:
        shown = (f"{self._put(situation)} {answer}" for situation, answer in self.examples)
        return "\n\n".join(filter(None, (self.rules, *shown, self._put(self.situation))))

    def chat(self, manner: str) -> list[Message]:
        messages: list[Message] = [{"role": "system", "content": f"{self.rules}\n{manner}"}]
        for situation, answer in self.examples:
            messages += exchange(self._put(situation), answer)
        listed = fill("options", options="; ".join(self.options)) if self.options else ""
        return [*messages, {"role": "user", "content": listed + self._put(self.situation)}]

    def _put(self, situation: str) -> str:
        return "\n".join(filter(None, (situation, self.lead)))


class Questioner:
    """`options` are `load_model`'s. With an oracle or the control, `model` is None."""

    def __init__(self, spec: ModelSpec, **options: Any) -> None:
        chosen = AskingOptions.of({"max_calls": MAX_CALLS, **options})
        self._reply_tokens = chosen.reply_tokens
        self.model: Any = None
        self.oracle = spec if callable(spec) and not isinstance(spec, LanguageModel) else None
        if not (self.oracle or spec is None or str(spec).strip().lower() == "none"):
            self.model = model_with(spec, chosen)  # type: ignore[arg-type]
        self.account = Account(
            self.model.name if self.model else "oracle" if self.oracle else "none"
        )
        self._known: dict[Any, Any] = {}

    @property
    def scores(self) -> bool:
        return bool(self.model and self.model.can_score)

    def forget(self) -> None:
        """For a model whose weights have changed."""
        self._known.clear()

    def weigh(self, question: Question) -> np.ndarray | None:
        """Each option's chance. A chat model gives all to one, or None if it names none."""
        if self.scores:
            logprobs = self.logprobs(question)
            return None if logprobs is None else softmax(logprobs)
        named = self.chat(question, fill("choose"), lambda r: option_in(r, question.options))
        return None if named is None else np.array([float(o == named) for o in question.options])

    def logprobs(self, question: Question) -> np.ndarray | None:
        def ask() -> np.ndarray | None:
            options = [fill("option", answer=option) for option in question.options]
            reply = self.model.score(question.prompt(), options)
            self.account.cost += reply.cost
            values = np.array(reply.logprobs, float)
            return values if np.isfinite(values.max()) else None

        return self._once(question, ask)

    def chat(self, question: Question, manner: str, read: Callable[[Completion], Any]) -> Any:
        """What `read` finds in the reply, which is None if that is unreadable."""

        def ask() -> Any:
            reply = self.model.complete(question.chat(manner), max_tokens=self._reply_tokens)
            self.account.cost += reply.cost
            return read(reply)

        return self._once((question, manner), ask)

    def _once(self, key: Any, ask: Callable[[], Any]) -> Any:
        account = self.account
        if key not in self._known:
            if len(self._known) == MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = answer = ask()
            account.questions += 1
            account.unreadable += answer is None
            if answer is None and account.unreadable == 1:
                warnings.warn(
                    f"A reply of {account.source} held no answer. Such replies are counted in the "
                    "role's `account`. Raise reply_tokens, or use another model.",
                    stacklevel=2,
                )
        account.unanswered += self._known[key] is None
        return self._known[key]


def best_of(options: Sequence[str], weights: np.ndarray, rng: np.random.Generator) -> str:
    """Ties are drawn, so that an option's place in the list is no advantage."""
    return options[rng.choice(np.flatnonzero(weights == weights.max()))]
