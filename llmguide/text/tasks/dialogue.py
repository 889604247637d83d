"""Tasks whose observation is the transcript, and whose partner a model can play."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from pydantic import Field

from llmguide.arguments import Whole
from llmguide.core import Completion, InputError
from llmguide.models.answers import first_line
from llmguide.models.options import AskingKeywords
from llmguide.options import takes
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions
from llmguide.text.tasks.base import Case, TextTask

PUZZLED = "I do not follow."
_LONGEST_REPLY = 200
_REPLY_TOKENS = 40


class PartnerOptions(RoleOptions):
    reply_tokens: Whole = Field(
        default=_REPLY_TOKENS,
        ge=1,
        le=10**6,
        description="The length limit of one reply of the partner.",
    )


class DialogueTask(TextTask[Case]):
    """A conversation with a partner, who follows a script unless a model plays the part."""

    lines: list[str]

    @takes(PartnerOptions)
    def __init__(self, partner: ModelSpec = None, **model_options: Unpack[AskingKeywords]) -> None:
        """Choose who plays the partner.

        Args:
            partner: A model in the script's place. Where its reply is unreadable, it says that it
                does not follow, and `account` counts that.
            **model_options: `load_model`'s options, and `reply_tokens`, which is 40 here.
        """
        super().__init__()
        model_options.setdefault("reply_tokens", _REPLY_TOKENS)
        self._partner = Questioner(partner, **model_options)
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
    return "".join(c for c in first_line(reply) if " " <= c <= "~")[:_LONGEST_REPLY] or None
