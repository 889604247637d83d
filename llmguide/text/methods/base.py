"""Behaviour cloning, which every other learner builds on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from llmguide.text import losses
from llmguide.text.episodes import Episode, Policy, Turn
from llmguide.text.judges import PreferenceJudge
from llmguide.text.networks.base import Choices, Network
from llmguide.text.settings import Settings
from llmguide.training.search_spaces import Space, log_range


@dataclass(frozen=True)
class TrainingSetup:
    """What a method learns from. `play` runs a policy in the training envs, from some seeds."""

    settings: Settings
    data: Sequence[Episode]
    rng: np.random.Generator
    play: Callable[[Sequence[int], Policy], list[Episode]]
    prefer: PreferenceJudge


def turns_of(episodes: Sequence[Episode]) -> list[Turn]:
    return [turn for episode in episodes for turn in episode.turns]


def best_share(episodes: Sequence[Episode], share: float) -> list[Episode]:
    """The top share by return, with its ties. The very worst stay only if all are alike."""
    totals = np.array([episode.total for episode in episodes])
    kept = totals >= np.quantile(totals, 1 - share, method="higher")
    if share < 1 and np.ptp(totals):
        kept &= totals > totals.min()
    return [episode for episode, keep in zip(episodes, kept, strict=True) if keep]


def adam(network: Network, rate: float) -> torch.optim.Adam:
    learning = [weights for weights in network.parameters() if weights.requires_grad]
    return torch.optim.Adam(learning, rate, fused=True)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0, foreach=True)
    optimiser.step()


class Method:
    """A way for a text agent to learn, which one line in `registry.TEXT_METHODS` names.

    Attributes:
        unit: What its steps are.
        learns: If not, it has no network, and asks its model.
        needs_reward: Whether the task must pay one.
        compares: Whether it learns from preferences between pairs of episodes.
        shapeable: Whether a planner can shape its reward.
        defaults: The settings that have another default with it.
        space: Where `llmguide tune` looks for its settings by default.
    """

    unit: ClassVar[str] = "updates"
    learns: ClassVar[bool] = True
    needs_reward: ClassVar[bool] = False
    compares: ClassVar[bool] = False
    shapeable: ClassVar[bool] = False
    defaults: ClassVar[Mapping[str, object]] = {}
    space: ClassVar[Space] = {"learning_rate": log_range(1e-4, 1e-2), "batch_size": [16, 32, 128]}


class BC(nn.Module, Method):
    """Rewards are divided by `scale`, the standard deviation of the data's returns."""

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__()
        self.network, self.setup, self.settings, self.rng = (
            network,
            setup,
            setup.settings,
            setup.rng,
        )
        self.turns = turns_of(setup.data)
        rewards = ([turn.reward for turn in episode.turns] for episode in setup.data)
        self.returns = np.concatenate([losses.discounted(r, setup.settings.gamma) for r in rewards])
        self.scale = float(self.returns.std()) if np.ptp(self.returns) > 1e-9 else 1.0
        self.optimiser = adam(network, setup.settings.learning_rate)

    def prepare(self) -> None:
        """What comes before the first round, and counts as no step."""

    def round(self, done: int) -> int:
        """Learn a little, after `done` steps, and return the steps that it took."""
        self.imitate(self.sample()[1])
        return 1

    def logits(self, choices: Choices) -> Tensor:
        return choices.logits

    def policy(self, rng: np.random.Generator, temperature: float = 1.0) -> Policy:
        return self.network.policy(lambda each: self.tempered(each[0], temperature), rng)

    def tempered(self, choices: Choices, temperature: float) -> Tensor:
        logits = self.logits(choices)
        return (logits - logits.amax(-1, keepdim=True)) / max(temperature, 1e-9)

    def sample(self) -> tuple[np.ndarray, list[Turn]]:
        rows = self.rng.integers(len(self.turns), size=self.settings.batch_size)
        return rows, [self.turns[row] for row in rows.tolist()]

    def imitate(self, turns: Sequence[Turn]) -> None:
        descend(self.optimiser, losses.imitation(self.network.decide(turns)))

    def batches(self, count: int, epochs: int = 1) -> Iterator[np.ndarray]:
        """Shuffled rows, in parts of about the batch size."""
        for _ in range(epochs if count else 0):
            parts = -(-count // self.settings.batch_size)
            yield from np.array_split(self.rng.permutation(count), parts)
