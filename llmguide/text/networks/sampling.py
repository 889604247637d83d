"""Samples actions token by token, for many envs at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from llmguide.models.scoring import cache_argument
from llmguide.text.episodes import LiveEpisode
from llmguide.text.networks.action_tokens import ActionTokenizer
from llmguide.text.networks.base import Choices, SamplingLogits, sample_softmax
from llmguide.text.networks.trunk import Tokens, Trunk


class Decoder(Protocol):
    """What sampling needs of a network."""

    action_tokenizer: ActionTokenizer
    trunk: Trunk
    device: torch.device

    def prompt(self, observation: str) -> Tokens: ...

    def choices(self, states: torch.Tensor, observations: Sequence[str]) -> Choices: ...


class ActionSampler:
    """It keeps the logits after each text, so a situation that recurs costs no pass."""

    def __init__(
        self, networks: Sequence[Decoder], weigh: SamplingLogits, rng: np.random.Generator
    ) -> None:
        self._networks, self._weigh, self._rng = networks, weigh, rng
        self._action_tokenizer = networks[0].action_tokenizer
        self._known: dict[Tokens, np.ndarray] = {}

    @torch.no_grad()
    def __call__(self, running: Sequence[LiveEpisode]) -> list[str]:
        prompts = [self._networks[0].prompt(live.observation) for live in running]
        said: list[Tokens] = [()] * len(running)
        for row, prompt in enumerate(prompts):
            while not self._ended(said[row]) and prompt + said[row] in self._known:
                said[row] += self._draw(prompt + said[row])
        if rows := [row for row, tokens in enumerate(said) if not self._ended(tokens)]:
            cursors = [
                _DecodingState(each, [prompts[r] + said[r] for r in rows])
                for each in self._networks
            ]
        while rows:
            seen = [running[row].observation for row in rows]
            logits = self._weigh([cursor.choices(seen) for cursor in cursors]).cpu().numpy()
            for row, values in zip(rows, logits, strict=True):
                self._known.setdefault(prompts[row] + said[row], values)
                said[row] += self._draw(prompts[row] + said[row])
            going = [place for place, row in enumerate(rows) if not self._ended(said[row])]
            rows = [rows[place] for place in going]
            for cursor in cursors if rows else ():
                cursor.push(going, [said[row][-1] for row in rows])
        return [self._action_tokenizer.written(tokens) for tokens in said]

    def _draw(self, text: Tokens) -> Tokens:
        return (self._action_tokenizer.vocabulary[sample_softmax(self._known[text], self._rng)],)

    def _ended(self, tokens: Tokens) -> bool:
        return (
            len(tokens) == self._action_tokenizer.longest
            or self._action_tokenizer.end in tokens[-1:]
        )


class _DecodingState:
    """One network's keys and values for some texts, which are padded on the left."""

    _states: torch.Tensor

    def __init__(self, network: Decoder, texts: Sequence[Tokens]) -> None:
        self._network, self._cache = network, DynamicCache(config=network.trunk.body.config)
        distinct = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        tokens = pad_sequence(list(map(torch.tensor, distinct)), True, -1, "left").to(
            network.device
        )
        self._mask = (tokens >= 0).long()
        self._run(tokens.clamp(min=0))
        self._select([distinct[text] for text in texts])

    def choices(self, observations: Sequence[str]) -> Choices:
        return self._network.choices(self._states, observations)

    def push(self, rows: list[int], tokens: list[int]) -> None:
        self._select(rows)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        self._run(torch.tensor(tokens, device=self._mask.device)[:, None])

    def _select(self, rows: list[int]) -> None:
        if rows != list(range(len(self._mask))):
            index = torch.tensor(rows, device=self._mask.device)
            self._cache.reorder_cache(index)
            self._mask, self._states = self._mask[index], self._states[index]

    def _run(self, tokens: torch.Tensor) -> None:
        places = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        body = self._network.trunk.body
        more = {cache_argument(body): self._cache, "position_ids": places, "use_cache": True}
        output = body(tokens, attention_mask=self._mask, **more)
        self._states = output.last_hidden_state[:, -1]
