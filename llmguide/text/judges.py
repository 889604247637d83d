"""Who says which of two conversations is better."""

from __future__ import annotations

from typing import Unpack

from llmguide.arguments import number
from llmguide.core import LanguageModel
from llmguide.models.options import AskingKeywords
from llmguide.roles.asking import ModelSpec, Question, Questioner
from llmguide.roles.captions import call
from llmguide.text.episodes import Episode

_PAIR = "Conversation A:\n{}\n\nConversation B:\n{}\n"


class PreferenceJudge:
    """A model, a function of two last observations, the task's `prefer`, or else the returns."""

    def __init__(
        self, task: object, judge: ModelSpec = None, **model_options: Unpack[AskingKeywords]
    ) -> None:
        self._questioner = questioner = Questioner(judge, **model_options)
        self.source = (
            judge if isinstance(judge, LanguageModel) else questioner.model or questioner.oracle
        )
        self._function = questioner.oracle or getattr(task, "prefer", None)
        self._rules = f"{getattr(task, 'rules', '')} Say which conversation does that better."
        self.account = questioner.account if questioner.model else None

    def __call__(self, first: Episode, second: Episode) -> float | None:
        """The chance that `first` is preferred, or None after an unreadable reply.

        A model sees both orders, so that a liking for one place cancels out.
        """
        if self._questioner.model:
            one, other = self._ask(first.last, second.last), self._ask(second.last, first.last)
            return None if one is None or other is None else (one + 1 - other) / 2
        if self._function:
            return number(
                "A preference", call("prefer", self._function, first.last, second.last), 0, 1
            )
        return 0.5 + ((first.total > second.total) - (first.total < second.total)) / 2

    def _ask(self, first: str, second: str) -> float | None:
        text, lead = _PAIR.format(first, second), "The better conversation is"
        weights = self._questioner.weigh(Question(self._rules.strip(), (), text, lead, ("A", "B")))
        return None if weights is None else float(weights[0])
