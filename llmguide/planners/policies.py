"""A language model as the policy of a search."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from llmguide.core import Problem, Proposing, State, Violation
from llmguide.planners import prompts
from llmguide.planners.dialogue import Dialogue
from llmguide.planners.stepwise import ask_for_step

_SCORE_SHARE = 0.95
_CHAT_SHARE = 0.8
_CHAT_TRIES = 3
_PROPOSALS_SHOWN = 3


class NoUsableStepError(Exception):
    """The model has named no legal step, so a plan found now would not be its own."""


def favour(best: Sequence[str], rest: Sequence[str], share: float) -> dict[str, float]:
    """`share` for `best`, falling tenfold along it, and the remainder evenly for `rest`."""
    weights = {action: 0.1**rank for rank, action in enumerate(best)}
    return _mix(weights, rest, share)


def _mix(weights: Mapping[str, float], rest: Sequence[str], share: float) -> dict[str, float]:
    total = sum(weights.values())
    share = share if total else 0
    policy = {action: (1 - share) / len(rest) for action in rest}
    for action, weight in weights.items():
        if weight:
            policy[action] = policy.get(action, 0) + share * weight / total
    return policy


class ModelPolicy:
    """Scores every candidate where the model can, and otherwise asks it to choose one."""

    def __init__(self, problem: Problem, dialogue: Dialogue) -> None:
        self._problem, self._dialogue = problem, dialogue
        self._has_answered = False

    def __call__(self, state: State) -> Mapping[str, float]:
        self._dialogue.nodes += 1
        legal = self._problem.actions(state)
        if not legal:
            return {}
        policy = (self._score if self._dialogue.model.can_score else self._chat)(state, legal)
        self._has_answered = True
        return policy

    def _score(self, state: State, legal: Sequence[str]) -> Mapping[str, float]:
        problem, dialogue = self._problem, self._dialogue
        options = problem.candidates(state) if isinstance(problem, Proposing) else legal
        logprobs = dialogue.score(
            prompts.completion(problem.wording, problem.describe(state)),
            [prompts.fill("completion_option", step=option) for option in options],
        )
        top = max(logprobs)
        if not math.isfinite(top):
            raise NoUsableStepError("the model gave no step a finite score")
        weights = {o: math.exp(logprob - top) for o, logprob in zip(options, logprobs, strict=True)}
        total = sum(weights.values())
        shown = sorted(weights, key=weights.__getitem__, reverse=True)[:_PROPOSALS_SHOWN]
        dialogue.add_proposal("; ".join(f"{step} ({weights[step] / total:.0%})" for step in shown))
        for step in shown:
            if isinstance(refusal := problem.apply(state, step), Violation):
                dialogue.add_objection(f'Not "{step}": {refusal.reason}.')
        return _mix({step: weights[step] for step in legal}, legal, _SCORE_SHARE)

    def _chat(self, state: State, legal: Sequence[str]) -> Mapping[str, float]:
        question = prompts.fill(
            "step_choices", situation=self._problem.describe(state), legal=legal
        )
        step = ask_for_step(self._dialogue, self._problem, state, question, _CHAT_TRIES)
        if step is None and not self._has_answered:
            raise NoUsableStepError(f"the model named no legal step in {_CHAT_TRIES} tries")
        return favour([step] if step else [], legal, _CHAT_SHARE)
