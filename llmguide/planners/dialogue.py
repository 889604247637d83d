"""One planning attempt's exchange with a model: what was said, by whom, and at what cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llmguide.core import (
    BudgetError,
    Completion,
    Cost,
    Event,
    LanguageModel,
    Message,
    ModelError,
    Plan,
    PlanResult,
    Problem,
    Scores,
    State,
)
from llmguide.models.answers import answer_in
from llmguide.planners.replies import read_plan

_MORE_ROOM = "Raise reply_tokens (--reply-tokens), lower reasoning_effort, or use another model"


class CutOffError(ModelError):
    """No reply of an attempt was whole. `result` is that attempt's, with no plan."""

    result: PlanResult


@dataclass(frozen=True)
class PlanningModel:
    """A model, and the most tokens that one chat reply of it may take."""

    model: LanguageModel
    reply_tokens: int


class Dialogue:
    """Asks the model for a planner, and keeps the transcript and the cost for its result."""

    def __init__(self, planning_model: PlanningModel) -> None:
        self.model, self._reply_tokens = planning_model.model, planning_model.reply_tokens
        self.nodes = 0
        self._cost = Cost()
        self._events: list[Event] = []
        self._sources: set[str] = set()
        self._replies = self._cut_off = 0

    def add_objection(self, objection: object) -> None:
        self._events.append(Event("critic", str(objection)))

    def add_proposal(self, text: str) -> None:
        self._events.append(Event("model", text))

    def score(self, prompt: str, options: Sequence[str]) -> tuple[float, ...]:
        reply = self.model.score(prompt, options)
        self._count(reply)
        return reply.logprobs

    def ask(
        self, messages: Sequence[Message], problem: Problem, state: State
    ) -> tuple[str, list[str]]:
        """The reply, and the steps that it names."""
        text, answer = self.answer(messages)
        return text, read_plan(problem, state, answer or "")

    def answer(self, messages: Sequence[Message]) -> tuple[str, str | None]:
        """The reply, and its answer without any thoughts. That is None if it was cut off."""
        reply = self.model.complete(messages, max_tokens=self._reply_tokens)
        self._count(reply)
        if not (reply.text.strip() or reply.cut_off):
            raise ModelError(f"{self.model.name} gave an empty reply. Try another model.")
        self.add_proposal(reply.text)
        if (answer := answer_in(reply)) is None:
            self._cut_off += 1
            self.add_objection(f"That was cut off at {self._reply_tokens} tokens, and is not read.")
        return reply.text, answer

    def _count(self, reply: Completion | Scores) -> None:
        self._cost += reply.cost
        self._sources.add(reply.source)
        self._replies += 1

    def result(self, plan: Plan | None, failure: str) -> PlanResult:
        source = next((s for s in ("model", "cache", "replay") if s in self._sources), "none")
        return PlanResult(plan, source, failure, self.nodes, self._cost, tuple(self._events))

    def attempt(
        self, converse: Callable[[Problem, Dialogue], Plan | str], problem: Problem
    ) -> PlanResult:
        """`converse` gives the plan, or the reason that there is none. So does a spent cap."""
        try:
            outcome = converse(problem, self)
        except BudgetError as error:
            outcome = str(error)
        plan, failure = (None, outcome) if isinstance(outcome, str) else (outcome, "")
        if plan is None and self._cut_off:
            cut = f"{self._cut_off} of {self._replies} replies were cut off"
            failure = f"{failure.rstrip('.')}. {cut}. {_MORE_ROOM}"
        result = self.result(plan, failure)
        if plan is None and self._cut_off == self._replies > 0:
            cut_off = CutOffError(
                f"Every reply of {self.model.name} was cut off at {self._reply_tokens} tokens, "
                f"before it gave a plan. {_MORE_ROOM}."
            )
            cut_off.result = result
            raise cut_off
        return result
