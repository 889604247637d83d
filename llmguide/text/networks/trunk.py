"""A causal model whose top blocks learn. What the lower ones make of a text is kept."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from llmguide.models import tuning

Tokens = tuple[int, ...]
MAX_BYTES = 2**29


class _StopForwardPass(Exception):
    pass


class Trunk(nn.Module):
    """A causal model without its output layer. `kept` holds each text's states below the top."""

    def __init__(self, network: PreTrainedModel, blocks: int) -> None:
        super().__init__()
        tuning.train_top_blocks(network, blocks)
        self.body, stack = network.base_model, tuning.blocks_of(network)
        self._stack: list[Any] = list(stack)
        self._lower = max(len(stack) - blocks, 0)
        self.kept: dict[Tokens, Tensor] = {}
        self._bytes = 0
        if self._lower and not self._skips_soundly():
            self._lower = 0

    def forward(self, texts: Sequence[Tokens], starts: Sequence[int]) -> list[Tensor]:
        """Each text's last states, from its start on. Padding follows a text, so needs no mask."""
        spans = [slice(start, len(text)) for text, start in zip(texts, starts, strict=True)]
        states = self._run_top_blocks(texts, spans) if self._lower else self._run_all_blocks(texts)
        return [row[span] for row, span in zip(states, spans, strict=True)]

    def _run_top_blocks(self, texts: Sequence[Tokens], spans: Sequence[slice]) -> Tensor:
        """The last MLP is two thirds of its block, and runs only where a state is wanted."""
        hidden = pad_sequence([self._lower_states(text) for text in texts], batch_first=True)
        wanted = torch.zeros(hidden.shape[:2], dtype=torch.bool, device=hidden.device)
        for row, span in zip(wanted, spans, strict=True):
            row[span] = True
        mlp, skipped = self._stack[-1].mlp, self._stack[: self._lower]
        dense = mlp.forward
        mlp.forward = lambda x: torch.zeros_like(x).index_put((wanted,), dense(x[wanted]))
        for block in skipped:
            block.forward = lambda *_, **__: hidden
        try:
            mask = torch.ones_like(wanted, dtype=torch.long)
            return self.body(inputs_embeds=hidden, attention_mask=mask, use_cache=False)[0]
        finally:
            for module in (mlp, *skipped):
                del module.forward

    def _run_all_blocks(self, texts: Sequence[Tokens]) -> Tensor:
        tokens = pad_sequence(list(map(torch.tensor, texts)), batch_first=True).to(self.body.device)
        return self.body(tokens, attention_mask=torch.ones_like(tokens), use_cache=False)[0]

    def _lower_states(self, text: Tokens) -> Tensor:
        def stop(_: object, arguments: Sequence[Tensor]) -> None:
            self.kept[text] = arguments[0][0]
            raise _StopForwardPass

        if text not in self.kept:
            if self._bytes > MAX_BYTES:
                self.kept.clear()
                self._bytes = 0
            hook = self._stack[self._lower].register_forward_pre_hook(stop)
            with hook, torch.no_grad(), suppress(_StopForwardPass):
                self._run_all_blocks([text])
            self._bytes += self.kept[text].nbytes
        return self.kept[text]

    @torch.no_grad()
    def _skips_soundly(self) -> bool:
        """Not where blocks hand on more than their states, or are laid out otherwise."""
        with suppress(Exception):
            return torch.allclose(
                self([(1, 2, 3)], [1])[0], self._run_all_blocks([(1, 2, 3)])[0, 1:], atol=1e-3
            )
        return False
