"""Token mode: the model writes each action, and each of its tokens is a decision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from llmguide.core import Record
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
    lines_of,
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

    def __init__(
        self,
        turns: Sequence[Turn],
        s: Settings,
        seed: int,
        device: torch.device,
        repertoire: Record | None = None,
    ) -> None:
        super().__init__(turns, seed, repertoire)
        source = checkpoints.weights_of(s.model, "Fine-tuning")
        random_seed = None if s.pretrained else seed
        tokenizer, network = weights.own_copy(source, str(device), random_seed)
        read = line_encoder(str(s.model), LOW_BLOCKS, random_seed)
        self.pooler = Pooler(read, lines_of(turn.observation for turn in turns))
        positions = network.config.max_position_embeddings
        self.action_tokenizer = ActionTokenizer(tokenizer, positions, repertoire)
        if turns:
            self.action_tokenizer.add(_actions_of(turns))
        self.trunk, self.device = Trunk(network, s.blocks), device
        self._every_output = network.get_output_embeddings().weight.detach()
        self.register_buffer("outputs", self._every_output[self.action_tokenizer.vocabulary])
        size, width = self.outputs.shape
        self.bias = nn.Parameter(torch.zeros(size))
        self.keys = nn.Parameter(torch.randn(size, KEY_SIZE) / KEY_SIZE**0.5)
        self.critic = Critic(width + 2 * WIDTH)
        self.to(device)
        # A few of a model's features are huge, so the critic reads them standardised.
        with torch.no_grad():
            sample = self._read(turns[:: len(turns) // 32 + 1] or [Turn("", "a b")])
        self.register_buffer("mean", sample.mean(0))
        spread = sample.std(0) + 0.1 * sample.std(0).median() + 1e-6
        self.register_buffer("spread", spread * width**0.5 / GAIN)

    def repertoire(self) -> Record:
        return {**super().repertoire(), **self.action_tokenizer.saved()}

    @torch.no_grad()
    def extend(self, turns: Sequence[Turn]) -> None:
        super().extend(turns)
        self.pooler.extend(lines_of(turn.observation for turn in turns))
        self.action_tokenizer.add(_actions_of(turns))
        self.outputs = self._every_output[self.action_tokenizer.vocabulary]
        count = len(self.outputs) - len(self.bias)
        keys = torch.randn(count, KEY_SIZE, generator=torch.Generator().manual_seed(self.seed))
        self.bias = nn.Parameter(nn.functional.pad(self.bias, (0, count)))
        self.keys = nn.Parameter(torch.cat([self.keys, keys.to(self.device) / KEY_SIZE**0.5]))

    def heads(self) -> list[nn.Parameter]:
        return list(self.critic.parameters())

    def prompt(self, observation: str) -> Tokens:
        return self.action_tokenizer.prompt(self.with_system(observation))

    def shared(self) -> Sequence[object]:
        return self.action_tokenizer, self.pooler, self.trunk.kept, self._every_output

    def choices(self, states: Tensor, observations: Sequence[str]) -> Choices:
        pooled = self.tensor(
            [self.pooler.observation(self.with_system(each)) for each in observations]
        )
        features = torch.cat([(states - self.mean) / self.spread, pooled], -1)
        return Choices(states @ self.outputs.T + self.bias, features, self.keys, None)

    def states(self, observations: Sequence[str]) -> Tensor:
        prompts = [self.prompt(each) + self.action_tokenizer.opening for each in observations]
        states = self._at(prompts, [len(each) - 1 for each in prompts])
        return self.choices(states, observations).states

    def decide(self, turns: Sequence[Turn]) -> Decisions:
        spelled = [self.action_tokenizer.action(turn.action) for turn in turns]
        chosen = [self.action_tokenizer.places[token] for tokens in spelled for token in tokens]
        owners = np.repeat(np.arange(len(turns)), list(map(len, spelled)))
        forced = [each for tokens in spelled for each in self.action_tokenizer.forced(tokens)]
        places = (torch.as_tensor(each, device=self.device) for each in (chosen, owners, forced))
        seen = [turns[owner].observation for owner in owners.tolist()]
        return Decisions(self.choices(self._read(turns), seen), *places)

    def policy(
        self, weigh: SamplingLogits, rng: np.random.Generator, peers: Sequence[Self] = ()
    ) -> Policy:
        return ActionSampler([self, *peers], weigh, rng)

    def _read(self, turns: Sequence[Turn]) -> Tensor:
        """The state before each of the agent's tokens, and before no other."""
        prompts = [self.prompt(turn.observation) for turn in turns]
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


def _actions_of(turns: Sequence[Turn]) -> list[str]:
    lists = dict.fromkeys((turn.action, *turn.actions) for turn in turns)
    return list(dict.fromkeys(str(action) for each in lists for action in each))
