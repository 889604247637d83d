"""A transformers model in this process. The object holds names only; weights load on demand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from llmguide.core import Completion, Message, Scores
from llmguide.hardware import model_device
from llmguide.models import checkpoints

if TYPE_CHECKING:
    from llmguide.models.engine import Engine


class LocalModel:
    """What `hf:<model or folder>` names."""

    can_score = True

    def __init__(self, source: str, *, device: str = "auto") -> None:
        self.name = f"hf:{source}"
        self._source = checkpoints.locate(source)
        self._device = model_device(device)
        if self._device not in ("auto", "cpu"):
            from llmguide.models.weights import choose_device

            choose_device(self._device)

    @cached_property
    def _revision(self) -> str:
        return checkpoints.revision(self._source)

    @property
    def identity(self) -> str:
        """Changes when the weights do. Finding it does not load them."""
        return f"hf:{self._source}@{self._revision}"

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        return self._engine().complete(messages, max_tokens)

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        return self._engine().score(prompt, options)

    def _engine(self) -> Engine:
        revision = self._revision  # A wrong name fails here, before the slow imports.
        from llmguide.models.engine import shared_engine

        return shared_engine(self._source, revision, self._device)
