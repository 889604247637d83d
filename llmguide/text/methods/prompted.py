"""The baseline that learns nothing: a model reads the rules and a few turns of the best data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Unpack

import numpy as np

from llmguide.core import Completion
from llmguide.models import DEFAULT_MODEL
from llmguide.models.answers import first_line
from llmguide.models.options import AskingKeywords
from llmguide.roles.asking import Question, Questioner
from llmguide.text.episodes import LiveEpisode, Policy
from llmguide.text.methods.base import Method, TrainingSetup, best_share, turns_of
from llmguide.text.networks.base import sample_softmax
from llmguide.training.search_spaces import Space

EXAMPLES, _LONGEST_EXAMPLE = 4, 400


class Prompted(Method):
    """After an unreadable reply, it sends an empty text, which the task cannot parse."""

    space: ClassVar[Space] = {"temperature": [0.0, 0.3, 0.7, 1.0]}
    unit, learns = "episodes", False
    defaults: ClassVar[Mapping[str, object]] = {"model": DEFAULT_MODEL, "temperature": 0.0}

    def __init__(
        self, rules: str, setup: TrainingSetup, **model_options: Unpack[AskingKeywords]
    ) -> None:
        model_options.setdefault("reply_tokens", 64)
        self._questioner = Questioner(setup.settings.model, **model_options)
        self._rules, self.account = rules, self._questioner.account
        best = turns_of(best_share(setup.data, setup.settings.keep))
        short = [turn for turn in best if len(turn.observation) <= _LONGEST_EXAMPLE]
        shown = (short[row] for row in setup.rng.permutation(len(short))[:EXAMPLES])
        self._examples = tuple((turn.observation, turn.action) for turn in shown)

    def policy(self, rng: np.random.Generator, temperature: float) -> Policy:
        def choose(live: LiveEpisode) -> str:
            question = Question(self._rules, self._examples, live.observation, ">", live.actions)
            if not live.actions:
                return (
                    self._questioner.chat(question, "Reply with your action only.", _action) or ""
                )
            if (weights := self._questioner.weigh(question)) is None:
                return ""
            return live.actions[
                sample_softmax(np.log(weights + 1e-300) / max(temperature, 1e-9), rng)
            ]

        def act(running: Sequence[LiveEpisode]) -> list[str]:
            return [choose(live) for live in running]

        return act


def _action(reply: Completion) -> str | None:
    return first_line(reply).lstrip("> ") or None
