"""What a learner needs of a network, in either mode."""

from __future__ import annotations

import copy
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from llmguide.core import InputError, Record
from llmguide.text.chat import shared_system, with_system
from llmguide.text.episodes import Policy, Turn

NEVER = -1e9
"""The logit of what cannot be chosen."""
KEY_SIZE = 64


class Choices(NamedTuple):
    """N situations with C choices each. `rows` picks their rows of `keys`, unless all apply."""

    logits: Tensor
    states: Tensor
    keys: Tensor
    rows: Tensor | None

    def against(self, queries: Tensor) -> Tensor:
        """From [..., N, KEY_SIZE], a number for each choice: [..., N, C]."""
        products = queries @ self.keys.T
        if self.rows is None:
            return products
        return products.gather(-1, self.rows.expand(*queries.shape[:-2], -1, -1))


class Decisions(NamedTuple):
    """The choices that were made in some turns, in order. `turn` is each one's turn.

    One is `forced` if no action in the data goes on otherwise.
    """

    choices: Choices
    chosen: Tensor
    turn: Tensor
    forced: Tensor

    @property
    def logits(self) -> Tensor:
        return self.choices.logits

    @property
    def logprobs(self) -> Tensor:
        return self.taken(self.logits.log_softmax(-1))

    @property
    def first(self) -> Tensor:
        return torch.diff(self.turn, prepend=self.turn[:1] - 1) != 0

    @property
    def last(self) -> Tensor:
        return self.first.roll(-1)

    def taken(self, values: Tensor) -> Tensor:
        return values[..., torch.arange(len(self.chosen), device=values.device), self.chosen]

    def by_turn(self, values: Tensor) -> Tensor:
        """Their sum within each turn."""
        return values.new_zeros(int(self.turn[-1]) + 1).index_add(0, self.turn, values)


class Critic(nn.Module):
    """V, and two Qs, each with a hidden layer of its own."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_head(width, size) for size in (1, KEY_SIZE + 1, KEY_SIZE + 1))

    @torch.no_grad()
    def start_at(self, value: float) -> None:
        for head in self.heads:
            *_, output_bias = head.parameters()
            output_bias[0] = value

    def v(self, states: Tensor) -> Tensor:
        return self.heads[0](states)[:, 0]

    def q(self, choices: Choices) -> Tensor:
        outputs = torch.stack([head(choices.states) for head in self.heads[1:]])
        return outputs[..., :1] + choices.against(outputs[..., 1:])


def _head(width: int, size: int) -> nn.Module:
    last = nn.Linear(128, size)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(width, 128), nn.ReLU(), last)


SamplingLogits = Callable[[Sequence[Choices]], Tensor]
"""The logits to sample from, given the choices as a network and its peers see them."""


class Network(nn.Module, ABC):
    """A policy over texts, with a `critic` that values its choices.

    Attributes:
        seed: Of its first weights.
        system: The system prompt that it reads where an observation has none.
    """

    critic: Critic
    device: torch.device

    def __init__(self, turns: Sequence[Turn], seed: int, repertoire: Record | None) -> None:
        super().__init__()
        self.seed = seed
        seen = (turn.observation for turn in turns)
        self.system: str = repertoire["system"] if repertoire else shared_system(seen)

    def repertoire(self) -> Record:
        """What it took from its data beside its weights, as plain values."""
        return {"system": self.system}

    def extend(self, turns: Sequence[Turn]) -> None:
        """Make room for what is new in these turns. What it has learned stays."""
        self.system = shared_system(turn.observation for turn in turns) or self.system

    def with_system(self, observation: str) -> str:
        return with_system(observation, self.system)

    def heads(self) -> list[nn.Parameter]:
        """The weights that began at random, and that values depend on."""
        return list(self.parameters())

    @abstractmethod
    def decide(self, turns: Sequence[Turn]) -> Decisions: ...

    @abstractmethod
    def states(self, observations: Sequence[str]) -> Tensor:
        """What the critic reads, at a turn's first real choice."""

    @abstractmethod
    def policy(
        self, weigh: SamplingLogits, rng: np.random.Generator, peers: Sequence[Self] = ()
    ) -> Policy:
        """It holds until the weights next change."""

    def values(self, observations: Sequence[str]) -> Tensor:
        return self.critic.v(self.states(observations))

    def tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self.device)

    def twin(self) -> Self:
        """A copy, which shares the weights that never learn, and the caches."""
        fixed = [weights for weights in self.parameters() if not weights.requires_grad]
        return copy.deepcopy(self, {id(each): each for each in (*fixed, *self.shared())})

    def shared(self) -> Sequence[object]:
        return ()


def check_encodable(text: str) -> str:
    """`text`, unless it has half of a surrogate pair, which JSON allows and no tokenizer reads."""
    if found := re.search("[\ud800-\udfff]", text):
        raise InputError(
            f"The text {text!r:.80} has {found[0]!r}, which is half of a character. Remove it."
        )
    return text


def warn_of_cut(what: str) -> None:
    """Python shows each such warning once."""
    warnings.warn(f"A text is too long to be read whole: {what}.", stacklevel=2)


def sample_softmax(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sample from the softmax of each row."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(-1)
