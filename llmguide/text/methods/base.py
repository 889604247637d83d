"""Behaviour cloning, which every other learner builds on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from llmguide import registry
from llmguide.arguments import key_among
from llmguide.text import losses
from llmguide.text.episodes import Episode, Policy, Turn
from llmguide.text.networks.base import Choices, Decisions, Network
from llmguide.text.settings import Settings
from llmguide.text.validation import spread_rows
from llmguide.training.search_spaces import Space, log_range


@dataclass(frozen=True)
class TrainingSetup:
    """What a method learns from.

    Attributes:
        play: It runs a policy in the training envs, from some seeds.
        held_out: The episodes that it is measured on, and does not learn from.
        measures: Those of the saved agent that it goes on from, if that had the same method.
    """

    settings: Settings
    data: Sequence[Episode]
    rng: np.random.Generator
    play: Callable[[Sequence[int], Policy], list[Episode]]
    prefer: Callable[[Episode, Episode], float | None]
    held_out: Sequence[Episode] = ()
    measures: Mapping[str, float] | None = None


def method_named(name: object) -> tuple[str, type[Method]]:
    key = key_among("text learner", name, registry.TEXT_METHODS)
    return key, registry.load(registry.TEXT_METHODS[key])


def turns_of(episodes: Sequence[Episode]) -> list[Turn]:
    return [turn for episode in episodes for turn in episode.turns]


def best_share(episodes: Sequence[Episode], share: float) -> list[Episode]:
    """The top share by return, with its ties. The very worst stay only if all are alike."""
    if not episodes:
        return []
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
        offline: Whether it learns from the data alone.
        steers: Whether values change what its policy network would say.
        learns: If not, it has no network, and asks its model.
        needs_reward: Whether the task must pay one.
        compares: Whether it learns from preferences between pairs of episodes.
        shapeable: Whether a planner can shape its reward.
        defaults: The settings that have another default with it.
        space: Where `llmguide tune` looks for its settings by default.
    """

    unit: ClassVar[str] = "updates"
    offline: ClassVar[bool] = False
    steers: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    needs_reward: ClassVar[bool] = False
    compares: ClassVar[bool] = False
    shapeable: ClassVar[bool] = False
    defaults: ClassVar[Mapping[str, object]] = {}
    space: ClassVar[Space] = {"learning_rate": log_range(1e-4, 1e-2), "batch_size": [16, 32, 128]}


class Transitions:
    """Some episodes' turns. Each has its return, and the next observation unless it was the end."""

    def __init__(self, episodes: Sequence[Episode], gamma: float) -> None:
        self.turns = turns_of(episodes)
        rewards = ([turn.reward for turn in episode.turns] for episode in episodes)
        self.returns = np.concatenate([[], *(losses.discounted(r, gamma) for r in rewards)])
        self.following: list[str | None] = []
        for episode in episodes:
            self.following += [turn.observation for turn in episode.turns[1:]]
            self.following.append(None if episode.terminated else episode.last)

    def at(self, rows: np.ndarray) -> list[Turn]:
        return [self.turns[row] for row in rows.tolist()]


class BC(nn.Module, Method):
    """Its `measures` are what it has found of the task's scales, by name."""

    offline = True

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__()
        self.network, self.setup, self.settings, self.rng = (
            network,
            setup,
            setup.settings,
            setup.rng,
        )
        self.data, self.held_out = (
            Transitions(self.kept(each), setup.settings.gamma)
            for each in (setup.data, setup.held_out)
        )
        self.measures = dict(setup.measures or {})
        self.take_scale(self.data.returns)
        self.optimiser = adam(network, setup.settings.learning_rate)

    @property
    def scale(self) -> float:
        """Rewards are divided by this standard deviation of returns."""
        return self.measures.get("scale", 1.0)

    def take_scale(self, returns: np.ndarray) -> None:
        if len(returns) and np.ptp(returns) > 1e-9:
            self.measures["scale"] = float(returns.std())

    def kept(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        return episodes

    @torch.no_grad()
    def report(self) -> dict[str, float]:
        """The means of `errors`, in the held-out turns and in some that it learns from."""
        found = {}
        for prefix, part in (("", self.held_out), ("train_", self.data)):
            batches = spread_rows(len(part.turns), self.settings.batch_size)
            errors = [self.errors(self.network.decide(part.at(r)), part, r) for r in batches]
            for name in errors[0] if errors else ():
                found[prefix + name] = torch.cat([each[name] for each in errors]).mean().item()
        return found

    def errors(
        self, decisions: Decisions, part: Transitions, rows: np.ndarray
    ) -> dict[str, Tensor]:
        """For each decision."""
        right = decisions.logits.argmax(-1) == decisions.chosen
        return {"loss": -decisions.logprobs, "accuracy": right.float()}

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
        rows = self.rng.integers(len(self.data.turns), size=self.settings.batch_size)
        return rows, self.data.at(rows)

    def imitate(self, turns: Sequence[Turn]) -> None:
        descend(self.optimiser, losses.imitation(self.network.decide(turns)))

    def batches(self, count: int, epochs: int | None = None) -> Iterator[np.ndarray]:
        """Shuffled rows, in parts of about the batch size."""
        for _ in range((epochs or 1) if count else 0):
            parts = -(-count // self.settings.batch_size)
            yield from np.array_split(self.rng.permutation(count), parts)
