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
_MOST_TOKENS = 8192
"""Of a text, for a model that states no limit."""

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
def _encoder(source: checkpoints.Source, revision: str) -> LoadedModel:
    from llmguide.models import weights

    return weights.load(source, revision, weights.choose_device("cpu"), causal=False)


def _pooled(source: checkpoints.Source, texts: list[str]) -> np.ndarray:
    """Texts of one length run together, so none is padded: many tokenizers have no pad token."""
    tokenizer, network = _encoder(source, checkpoints.revision(source))
    import torch

    positions = getattr(network.config, "max_position_embeddings", None) or _MOST_TOKENS
    longest = min(tokenizer.model_max_length, positions)
    encoded = tokenizer(texts, truncation=True, max_length=longest)["input_ids"]
    sums = np.zeros((len(texts), network.config.hidden_size), np.float32)
    for length in set(map(len, encoded)) - {0}:
        rows = [row for row, tokens in enumerate(encoded) if len(tokens) == length]
        inputs = torch.tensor([encoded[row] for row in rows])
        with torch.inference_mode():
            states = network(inputs, attention_mask=torch.ones_like(inputs)).last_hidden_state
        sums[rows] = states.sum(1).numpy()
    return sums
