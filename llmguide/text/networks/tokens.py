"""Token mode: the model writes each action, and each of its tokens is a decision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from llmguide.models import checkpoints, weights
from llmguide.text.episodes import Policy, Turn
from llmguide.text.networks.action_tokens import ActionTokenizer
from llmguide.text.networks.base import (
    KEY_SIZE,
    Choices,
    Critic,
    Decisions,
    Network,
    SamplingLogits,
)
from llmguide.text.networks.line_features import (
    GAIN,
    LOW_BLOCKS,
    WIDTH,
    Pooler,
    line_encoder,
)
from llmguide.text.networks.sampling import ActionSampler
from llmguide.text.networks.trunk import Tokens, Trunk
from llmguide.text.settings import Settings


class TokenNetwork(Network):
    """The critic reads the observation's frozen features beside a token's state.

    That state alone differs far more between tokens than between observations.
    """

    outputs: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, turns: Sequence[Turn], s: Settings, seed: int, device: torch.device) -> None:
        super().__init__()
        source = checkpoints.weights_of(s.model, "Fine-tuning")
        random_seed = None if s.pretrained else seed
        tokenizer, network = weights.own_copy(source, str(device), random_seed)
        read = line_encoder(str(s.model), LOW_BLOCKS, random_seed)
        self.pooler = Pooler(read, (turn.observation for turn in turns))
        lists = dict.fromkeys((turn.action, *turn.actions) for turn in turns)
        actions = list(dict.fromkeys(str(action) for each in lists for action in each))
        self.action_tokenizer = ActionTokenizer(
            tokenizer, network.config.max_position_embeddings, actions
        )
        self.trunk, self.device = Trunk(network, s.blocks), device
        outputs = network.get_output_embeddings().weight[self.action_tokenizer.vocabulary].detach()
        size, width = outputs.shape
        self.register_buffer("outputs", outputs)
        self.bias = nn.Parameter(torch.zeros(size))
        self.keys = nn.Parameter(torch.randn(size, KEY_SIZE) / KEY_SIZE**0.5)
        self.critic = Critic(width + 2 * WIDTH)
        self.to(device)
        # A few of a model's features are huge, so the critic reads them standardised.
        with torch.no_grad():
            sample = self._read(turns[:: len(turns) // 32 + 1])
        self.register_buffer("mean", sample.mean(0))
        spread = sample.std(0) + 0.1 * sample.std(0).median() + 1e-6
        self.register_buffer("spread", spread * width**0.5 / GAIN)

    def shared(self) -> Sequence[object]:
        return self.action_tokenizer, self.pooler, self.trunk.kept

    def choices(self, states: Tensor, observations: Sequence[str]) -> Choices:
        pooled = self.tensor([self.pooler.observation(each) for each in observations])
        features = torch.cat([(states - self.mean) / self.spread, pooled], -1)
        return Choices(states @ self.outputs.T + self.bias, features, self.keys, None)

    def states(self, observations: Sequence[str]) -> Tensor:
        prompts = [
            self.action_tokenizer.prompt(each) + self.action_tokenizer.opening
            for each in observations
        ]
        states = self._at(prompts, [len(each) - 1 for each in prompts])
        return self.choices(states, observations).states

    def decide(self, turns: Sequence[Turn]) -> Decisions:
        spelled = [self.action_tokenizer.action(turn.action) for turn in turns]
        chosen = [self.action_tokenizer.places[token] for tokens in spelled for token in tokens]
        owners = np.repeat(np.arange(len(turns)), list(map(len, spelled)))
        forced = [self.action_tokenizer.ways_on[t[:n]] == 1 for t in spelled for n in range(len(t))]
        places = (torch.as_tensor(each, device=self.device) for each in (chosen, owners, forced))
        seen = [turns[owner].observation for owner in owners.tolist()]
        return Decisions(self.choices(self._read(turns), seen), *places)

    def policy(
        self, weigh: SamplingLogits, rng: np.random.Generator, peers: Sequence[Self] = ()
    ) -> Policy:
        return ActionSampler([self, *peers], weigh, rng)

    def _read(self, turns: Sequence[Turn]) -> Tensor:
        """The state before each of the agent's tokens, and before no other."""
        prompts = [self.action_tokenizer.prompt(turn.observation) for turn in turns]
        texts = [
            p + self.action_tokenizer.action(t.action)[:-1]
            for p, t in zip(prompts, turns, strict=True)
        ]
        return self._at(texts, [len(each) - 1 for each in prompts])

    def _at(self, texts: Sequence[Tokens], starts: Sequence[int]) -> Tensor:
        """Each text's states from its start on. Texts of like length share a pass."""
        pairs = list(zip(texts, starts, strict=True))
        distinct = sorted(dict.fromkeys(pairs), key=lambda pair: len(pair[0]))
        found: dict[tuple[Tokens, int], Tensor] = {}
        while distinct:
            count = sum(len(text) <= 1.3 * len(distinct[0][0]) + 4 for text, _ in distinct)
            group, distinct = distinct[:count], distinct[count:]
            found.update(zip(group, self.trunk(*zip(*group, strict=True)), strict=True))
        return torch.cat([found[pair] for pair in pairs])
