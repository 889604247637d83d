"""Tasks whose observation is the transcript, and whose partner a model can play."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llmguide.core import Completion, InputError
from llmguide.planners.replies import without_thoughts
from llmguide.roles.asking import ModelSpec, Question, Questioner
from llmguide.text.tasks.base import Case, TextTask

PUZZLED = "I do not follow."
_LONGEST_REPLY = 200


class DialogueTask(TextTask[Case]):
    """`partner` is a model in the script's place, and `model_options` are `load_model`'s.

    Where its reply is unreadable, it says that it does not follow, and `account` counts that.
    """

    lines: list[str]

    def __init__(self, partner: ModelSpec = None, **model_options: Any) -> None:
        super().__init__()
        self._partner = Questioner(partner, **{"reply_tokens": 40, **model_options})
        if self._partner.oracle:
            raise InputError(f"partner must be a model, such as hf:<model>, not {partner!r}.")
        self.account, self.scripted = self._partner.account, self._partner.model is None

    @property
    def best(self) -> float | None:
        return super().best if self.scripted else None

    def _observe(self) -> str:
        return "\n".join(self.lines)

    def _reply(self, part: str, heard: str, options: Sequence[str] = ()) -> str:
        """What a model that plays `part` says: one of the options, if there are any."""
        question = Question(part, (), heard, "Your reply:", (*options,))
        if not options:
            return self._partner.chat(question, "Reply in a few words.", _first_line) or PUZZLED
        weights = self._partner.weigh(question)
        return PUZZLED if weights is None else options[int(weights.argmax())]


def _first_line(reply: Completion) -> str | None:
    text = without_thoughts(reply.text, keep_case=True)[0].strip().partition("\n")[0]
    return "".join(c for c in text if " " <= c <= "~")[:_LONGEST_REPLY] or None
