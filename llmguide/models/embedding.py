"""Sentences as unit vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from llmguide.core import InputError
from llmguide.models import checkpoints

if TYPE_CHECKING:
    from llmguide.models.weights import LoadedModel

DEFAULT_EMBEDDER = "hf:sentence-transformers/all-MiniLM-L6-v2"
MAX_REMEMBERED = 100_000
_BATCH = 256

EmbedderSpec = str | Callable[[list[str]], ArrayLike]
"""`hf:<encoder or folder>`, or a function from texts to a row of numbers for each."""


class Embedder:
    """Embeds each text once. An `hf:` encoder's tokens are averaged, on the CPU."""

    def __init__(self, spec: EmbedderSpec = DEFAULT_EMBEDDER) -> None:
        self._embed = (
            spec if callable(spec) else partial(_pooled, checkpoints.weights_of(spec, "Embedding"))
        )
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if len(self._known) > MAX_REMEMBERED:
            self._known.clear()
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            rows = np.asarray(self._embed(batch), np.float32)
            if rows.ndim != 2 or len(rows) != len(batch) or not np.isfinite(rows).all():
                raise InputError(
                    f"An embedder must give a row of finite numbers for each text. For "
                    f"{len(batch)} texts it gave an array of shape {rows.shape}."
                )
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            self._known.update(zip(batch, rows / np.maximum(lengths, 1e-12), strict=True))
        return np.stack([self._known[text] for text in texts])


@cache
def _encoder(source: checkpoints.Source) -> LoadedModel:
    revision = checkpoints.revision(source)
    from llmguide.models import weights

    return weights.load(source, revision, weights.choose_device("cpu"), causal=False)


def _pooled(source: checkpoints.Source, texts: list[str]) -> np.ndarray:
    tokenizer, network = _encoder(source)
    import torch

    inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        states = network(**inputs).last_hidden_state
    return (states * inputs["attention_mask"][..., None]).sum(1).numpy()
