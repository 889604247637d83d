"""A transformers model in this process. The object holds names only; weights load on demand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from llmguide.core import Completion, InputError, Message, Record, Scores
from llmguide.models import checkpoints
from llmguide.models.options import ModelOptions
from llmguide.models.records import digest
from llmguide.models.scope import device_for, note_use

if TYPE_CHECKING:
    from llmguide.models.engine import Engine


class LocalModel:
    """What `hf:<model or folder>` names."""

    can_score = True

    def __init__(self, source: str, options: ModelOptions) -> None:
        self.name = f"hf:{source}"
        self._source = checkpoints.locate(source)
        self._device, self._dtype = device_for(options.device), options.dtype
        self._variables = _template_variables(options.request_fields())
        if self._device not in ("auto", "cpu"):
            from llmguide.models.weights import choose_device

            choose_device(self._device)

    @cached_property
    def _revision(self) -> str:
        return checkpoints.revision(self._source)

    @property
    def identity(self) -> str:
        """Changes when the weights or their precision do. Finding it does not load them."""
        weights = f"hf:{checkpoints.repository(self._source)}@{self._noted_revision()}"
        usual = self._dtype == "float32" and not self._variables
        return weights if usual else digest([weights, self._dtype, self._variables])

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        return self._engine().complete(messages, max_tokens, self._variables)

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        return self._engine().score(prompt, options)

    def _noted_revision(self) -> str:
        note_use(f"hf:{self._source}", revision=self._revision, dtype=self._dtype)
        return self._revision

    def _engine(self) -> Engine:
        revision = self._noted_revision()  # A wrong name fails here, before the slow imports.
        from llmguide.models.engine import shared_engine

        return shared_engine(self._source, revision, self._device, self._dtype)


def _template_variables(fields: Record) -> Record:
    """What a server would hand to the chat template, from a request with these fields."""
    variables = fields.get("chat_template_kwargs", {})
    if not isinstance(variables, dict):
        raise InputError(f"chat_template_kwargs must be a table, not {variables!r}.")
    if effort := fields.get("reasoning_effort"):
        return {"reasoning_effort": effort, "enable_thinking": effort != "none", **variables}
    return variables
