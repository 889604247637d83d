"""A frozen causal model that reads several endless sequences side by side."""

from __future__ import annotations

import numpy as np
import torch
from transformers import DynamicCache

from llmguide.core import InputError
from llmguide.models import checkpoints, weights
from llmguide.models.scoring import TREE_ARCHITECTURES, cache_argument, takes_tree_mask

LIMIT = 5.0
"""Standardised states are clipped here."""


class FrozenModel:
    """A few of a model's features are huge, so each is standardised, as over random texts."""

    def __init__(self, spec: str, pretrained: bool, window: int, seed: int, device: str) -> None:
        source = checkpoints.weights_of(spec, "A memory")
        self.window, self.seed = window, seed
        self.tokenizer, network = weights.own_copy(source, device, None if pretrained else seed)
        if not takes_tree_mask(network.config):
            raise InputError(
                f"A memory cannot use {spec}. It needs full attention, as in: "
                f"{', '.join(sorted(TREE_ARCHITECTURES))}."
            )
        self.body = network.base_model.requires_grad_(False)
        self.embeddings = network.get_input_embeddings().weight.detach()
        self.width, self.device = self.embeddings.shape[1], self.embeddings.device
        self.positions = network.config.max_position_embeddings
        length = min(32, self.positions)
        tokens = np.random.default_rng(seed).integers(len(self.embeddings), size=(8, length))
        sample = self.raw(self.embeddings[tokens])[:, 1:].flatten(0, 1)
        self._mean, self._spread = sample.mean(0), sample.std(0) + 1e-6

    def raw(self, inputs: torch.Tensor, **more: object) -> torch.Tensor:
        with torch.no_grad():
            return self.body(inputs_embeds=inputs, **more).last_hidden_state

    def last(self, inputs: torch.Tensor, **more: object) -> np.ndarray:
        """For each sequence of embeddings, the standardised state after its last."""
        states = (self.raw(inputs, **more)[:, -1] - self._mean) / self._spread
        return states.clamp(-LIMIT, LIMIT).cpu().numpy()


class SlidingContexts:
    """Keeps the keys and values of each sequence's last `window` inputs."""

    def __init__(self, frozen: FrozenModel, count: int) -> None:
        self._frozen, self._cache = frozen, DynamicCache()
        self._ages = np.zeros(count, np.int64)
        self._argument = cache_argument(frozen.body)

    def clear(self, rows: np.ndarray | slice = slice(None)) -> None:
        self._ages[rows] = 0

    def push(self, inputs: torch.Tensor) -> np.ndarray:
        """Add one embedding to each sequence, and return the states after them."""
        frozen = self._frozen
        kept = min(int(self._ages.max()), frozen.window - 1)
        if not kept:
            self._cache = DynamicCache()
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[:, :, -kept:], layer.values[:, :, -kept:]
        ages = torch.as_tensor(self._ages, device=frozen.device)[:, None]
        states = frozen.last(
            inputs[:, None],
            attention_mask=(torch.arange(kept, -1, -1, device=frozen.device) <= ages).long(),
            position_ids=ages.clamp(max=frozen.positions - 1),
            use_cache=True,
            **{self._argument: self._cache},
        )
        self._ages += 1
        return states
