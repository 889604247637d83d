"""Puts a role's questions to a model, once each, and keeps the account."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np
from pydantic import Field
from scipy.special import softmax

from llmguide.arguments import Whole
from llmguide.core import Completion, Cost, LanguageModel, Message
from llmguide.models.loading import model_with
from llmguide.models.options import ROLE_CALLS, AskingKeywords, AskingOptions
from llmguide.planners.prompts import exchange
from llmguide.roles.answers import option_in
from llmguide.roles.prompts import fill

MAX_REMEMBERED = 200_000

ModelSpec = str | LanguageModel | Callable[..., object] | None
"""A model, a function that stands in its place as an oracle, or None for the control."""

Answer = TypeVar("Answer")


class RoleOptions(AskingOptions):
    """A role can ask at every step, so its calls have a cap by default."""

    max_calls: Whole | None = Field(
        default=ROLE_CALLS, ge=0, description="A cap on the model's live calls."
    )


@dataclass
class Account:
    """What a role has asked.

    Args:
        source: The model's name, "oracle" for a function in its place, or "none" for the control.
        questions: The distinct questions put to the model.
        unreadable: The replies that held no answer.
        unanswered: How often the role went without an answer, as such a question can recur.
        cost: The calls, tokens and seconds that were spent.
    """

    source: str
    questions: int = 0
    unreadable: int = 0
    unanswered: int = 0
    cost: Cost = field(default_factory=Cost)

    @classmethod
    def total(cls, accounts: Sequence[Account]) -> Account | None:
        """The sum of several accounts, or None if there are none.

        Args:
            accounts: Those to add up.
        """
        if not accounts:
            return None
        return cls(
            ", ".join(dict.fromkeys(each.source for each in accounts)),
            sum(each.questions for each in accounts),
            sum(each.unreadable for each in accounts),
            sum(each.unanswered for each in accounts),
            sum((each.cost for each in accounts), Cost()),
        )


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
    """Asks each question once, and keeps the `account`. An oracle or a control has no `model`."""

    def __init__(self, spec: ModelSpec, **options: Unpack[AskingKeywords]) -> None:
        chosen = RoleOptions.of(options)
        self._reply_tokens = chosen.reply_tokens
        self.model: LanguageModel | None = None
        self.oracle: Callable[..., object] | None = None
        if callable(spec) and not isinstance(spec, LanguageModel):
            self.oracle = spec
        elif spec is not None and str(spec).strip().lower() != "none":
            self.model = model_with(spec, chosen)
        self.account = Account(
            self.model.name if self.model else "oracle" if self.oracle else "none"
        )
        self._known: dict[Hashable, Any] = {}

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
        def ask(model: LanguageModel) -> np.ndarray | None:
            options = [fill("option", answer=option) for option in question.options]
            reply = model.score(question.prompt(), options)
            self.account.cost += reply.cost
            values = np.array(reply.logprobs, float)
            return values if np.isfinite(values.max()) else None

        return self._once(question, ask)

    def chat(
        self, question: Question, manner: str, read: Callable[[Completion], Answer | None]
    ) -> Answer | None:
        """What `read` finds in the reply, which is None if that is unreadable."""

        def ask(model: LanguageModel) -> Answer | None:
            reply = model.complete(question.chat(manner), max_tokens=self._reply_tokens)
            self.account.cost += reply.cost
            return read(reply)

        return self._once((question, manner), ask)

    def _once(self, key: Hashable, ask: Callable[[LanguageModel], Answer | None]) -> Answer | None:
        assert self.model is not None
        account = self.account
        if key not in self._known:
            if len(self._known) == MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = answer = ask(self.model)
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
