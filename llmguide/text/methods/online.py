"""Learners that start from BC, and go on by playing. A step is one episode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from llmguide.abstractions.episodes import fresh_seeds
from llmguide.text import losses
from llmguide.text.episodes import Episode, Turn
from llmguide.text.methods.base import BC, TrainingSetup, Transitions, best_share, descend, turns_of
from llmguide.text.networks.base import Decisions, Network
from llmguide.training.search_spaces import Space, log_range


class Online(BC):
    space: ClassVar[Space] = {**BC.space, "online_rate": log_range(0.1, 1), "epochs": [1, 2, 4]}
    unit, needs_reward, offline = "episodes", True, False

    def prepare(self) -> None:
        for _ in range((self.settings.pretrain or 0) if self.data.turns else 0):
            self.imitate(self.sample()[1])
        self.optimiser.state.clear()
        self.optimiser.param_groups[0]["lr"] *= self.settings.online_rate

    def seeds(self, count: int) -> list[int]:
        return list(islice(fresh_seeds(self.rng), count))

    def rollouts(self) -> list[Episode]:
        return self.setup.play(self.seeds(self.settings.rollouts), self.policy(self.rng))


class OnlineFilteredBC(Online):
    def round(self, done: int) -> int:
        episodes = self.rollouts()
        turns = turns_of(best_share(episodes, self.settings.keep))
        for rows in self.batches(len(turns), self.settings.epochs):
            self.imitate([turns[row] for row in rows])
        return len(episodes)


class Anchored(Online):
    """It keeps μ, its BC start."""

    space: ClassVar[Space] = {**Online.space, "kl": log_range(0.001, 0.1)}

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self.reference = network.twin()

    def prepare(self) -> None:
        super().prepare()
        self.reference.load_state_dict(self.network.state_dict())

    def decided_by_both(self, turns: Sequence[Turn]) -> Iterator[tuple[Decisions, Decisions]]:
        """The turns in parts, as the policy and μ see them."""
        size = 4 * self.settings.batch_size
        for part in (turns[first : first + size] for first in range(0, len(turns), size)):
            yield self.network.decide(part), self.reference.decide(part)

    def starting_values(self, decisions: Decisions) -> Tensor:
        return self.network.critic.v(decisions.choices.states[decisions.first])

    def advantages(
        self, episodes: Sequence[Episode], rewards: np.ndarray, values: np.ndarray, gamma: float
    ) -> np.ndarray:
        """Each turn's advantage."""
        ends = np.cumsum([len(episode.turns) for episode in episodes])[:-1]
        last = [self.worth_of_ending(episode) for episode in episodes]
        parts = zip(np.split(rewards, ends), np.split(values, ends), last, strict=True)
        return np.concatenate([losses.advantages(*part, gamma) for part in parts])

    def worth_of_ending(self, episode: Episode) -> float:
        return 0.0 if episode.terminated else self.network.values([episode.last]).item()

    def value_loss(self, decisions: Decisions, targets: np.ndarray) -> Tensor:
        values = self.network.critic.v(decisions.choices.states)
        return (values - self.network.tensor(targets)[decisions.turn]).square().mean() / 2


class PPO(Anchored):
    shapeable = True

    def round(self, done: int) -> int:
        s, network, episodes = self.settings, self.network, self.rollouts()
        turns, risen = turns_of(episodes), min((done + len(episodes)) / s.rise_steps, 1)
        gamma = s.gamma - (1 - risen) * max(s.gamma - s.start_discount, 0)
        if "scale" not in self.measures:  # The data had no rewards to tell it by.
            self.take_scale(Transitions(episodes, s.gamma).returns)
        old: list[Tensor] = []
        with torch.no_grad():
            parts = []
            for own, start in self.decided_by_both(turns):
                old += own.logprobs.split(own.turn.bincount().tolist())
                drift = own.by_turn(own.logprobs - start.logprobs)
                parts.append(torch.stack([drift, self.starting_values(own)]))
            drifts, values = torch.cat(parts, 1).cpu().numpy()
            rewards = np.array([turn.reward for turn in turns]) / self.scale - s.kl * drifts
            gains = self.advantages(episodes, rewards, values, gamma)
        targets, gains = gains + values, (gains - gains.mean()) / (gains.std() + 1e-8)
        for rows in self.batches(len(turns), s.epochs):
            own = network.decide(batch := [turns[row] for row in rows])
            loss = losses.clipped(
                own, torch.cat([old[r] for r in rows]), network.tensor(gains[rows])
            )
            loss += self.value_loss(own, targets[rows]) - s.entropy * losses.entropy(own)
            if caution := (s.start_kl or 0) * (1 - risen):
                with torch.no_grad():
                    start = self.reference.decide(batch)
                loss += caution * losses.divergence(own, start).mean()
            if s.bc_weight and self.data.turns:
                loss += s.bc_weight * losses.imitation(network.decide(self.sample()[1]))
            descend(self.optimiser, loss)
        return len(episodes)
