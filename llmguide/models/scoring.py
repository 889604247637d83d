"""The log-probabilities of token sequences that continue one prompt."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

import torch
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel

Tokens = Sequence[int]

TREE_ARCHITECTURES = frozenset(
    {"gemma", "gpt2", "gpt_neox", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3"}
)
"""Tokens meet only in attention, which takes its positions and its mask from the caller."""

OPTIONS_PER_PASS = 128
"""Bounds the memory of the mask and the logits."""


def cache_argument(network: PreTrainedModel) -> str:
    """Its name for the keys and values so far, which differs between versions of transformers."""
    return (
        "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"
    )


def takes_tree_mask(config: PreTrainedConfig) -> bool:
    """False also for sliding windows, and for rotary angles that depend on the input's length."""
    if config.model_type not in TREE_ARCHITECTURES or getattr(config, "sliding_window", None):
        return False
    rope = getattr(config, "rope_parameters", None) or {}
    return rope.get("rope_type", "default") in ("default", "linear", "llama3", "yarn")


class PlainScorer:
    """One whole forward pass for each option, which is right for any causal model."""

    def __init__(self, network: PreTrainedModel) -> None:
        self._network = network

    def score(self, prompt: Tokens, options: Sequence[Tokens]) -> list[float]:
        return [self._score(prompt, option) for option in options]

    def _score(self, prompt: Tokens, option: Tokens) -> float:
        inputs = torch.tensor([[*prompt, *option[:-1]]], device=self._network.device)
        logits = self._network(
            inputs,
            attention_mask=torch.ones_like(inputs),
            use_cache=False,
            logits_to_keep=len(option),
        ).logits[0, -len(option) :]
        return logits.float().log_softmax(-1)[range(len(option)), list(option)].sum().item()


class TreeScorer:
    """Runs the options as a trie in one pass, in which a token sees the prompt and its ancestors.

    The last prompt's keys and values are kept, so only what follows the shared prefix is run.
    """

    def __init__(self, network: PreTrainedModel) -> None:
        self._network = network
        self._kept: tuple[Tokens, DynamicCache] | None = None
        self._cache_argument = cache_argument(network)

    def score(self, prompt: Tokens, options: Sequence[Tokens]) -> list[float]:
        return [
            value
            for start in range(0, len(options), OPTIONS_PER_PASS)
            for value in self._pass(prompt, options[start : start + OPTIONS_PER_PASS])
        ]

    def _pass(self, prompt: Tokens, options: Sequence[Tokens]) -> list[float]:
        # A node is a proper prefix of an option, and its logits predict the next token.
        # Node 0, the empty prefix, is the prompt's last token.
        nodes: dict[tuple[int, ...], int] = {(): 0}
        paths = [
            [nodes.setdefault(tuple(option[:depth]), len(nodes)) for depth in range(len(option))]
            for option in options
        ]
        branches = list(nodes)[1:]
        root = len(prompt) - 1
        cache, reused = self._take_cache(prompt[:root])
        tokens = [*prompt[reused:], *(node[-1] for node in branches)]
        positions = [*range(reused, len(prompt)), *(root + len(node) for node in branches)]

        visible = torch.ones(len(tokens), reused + len(tokens), dtype=torch.bool).tril(reused)
        related = torch.eye(len(nodes), dtype=torch.bool)
        for node in branches:
            related[nodes[node]] |= related[nodes[node[:-1]]]
        visible[root - reused :, root:] = related
        device, dtype = self._network.device, self._network.dtype
        mask = torch.zeros(visible.shape, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)

        logits = self._network(
            torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask[None, None].to(device),
            use_cache=True,
            logits_to_keep=len(nodes),
            **{self._cache_argument: cache},
        ).logits[0]
        self._kept = (prompt, cache)

        rows = [row for path in paths for row in path]
        columns = [token for option in options for token in option]
        picked = logits.float().log_softmax(-1)[rows, columns].cpu()
        return [part.sum().item() for part in picked.split([len(path) for path in paths])]

    def _take_cache(self, prefix: Tokens) -> tuple[DynamicCache, int]:
        """The kept cache, cut to what it shares with `prefix`. A failed pass leaves none behind."""
        kept, self._kept = self._kept, None
        if kept is None:
            return DynamicCache(), 0
        previous, cache = kept
        shared = 0
        while shared < min(len(previous), len(prefix)) and previous[shared] == prefix[shared]:
            shared += 1
        if not shared:
            return DynamicCache(), 0
        if surplus := cache.get_seq_length() - shared:
            cache.crop(-surplus)
        return cache, shared
