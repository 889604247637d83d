"""Deep preference learners (Shani et al., 2024, arXiv:2405.14655). A step is one conversation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from llmguide.core import ModelError
from llmguide.text import losses
from llmguide.text.episodes import Episode, LiveEpisode, Policy
from llmguide.text.methods.base import TrainingSetup, adam, descend, turns_of
from llmguide.text.methods.online import Anchored
from llmguide.text.networks.base import Choices, Network

REWARD_EPOCHS = 10


class MTPO(Anchored):
    """Two conversations share a context, and each is paid its chance of being preferred."""

    compares, needs_reward = True, False

    discount = 1.0

    def round(self, done: int) -> int:
        episodes, rewards = self.rewarded_rollouts()
        if turns := turns_of(episodes):
            with torch.no_grad():
                parts = [
                    torch.stack([d.by_turn(losses.divergence(d, start)), self.starting_values(d)])
                    for d, start in self.decided_by_both(turns)
                ]
                drifts, values = torch.cat(parts, 1).cpu().numpy()
            gains = self.advantages(
                episodes, rewards - self.settings.kl * drifts, values, self.discount
            )
        for rows in self.batches(len(turns)):
            part = [turns[row] for row in rows]
            own = self.network.decide(part)
            with torch.no_grad():
                start = self.reference.decide(part)
            loss = losses.regularised(
                own, start, self.network.tensor(gains[rows]), self.settings.kl
            )
            descend(self.optimiser, loss + self.value_loss(own, (gains + values)[rows]))
        return self.settings.rollouts

    def rewarded_rollouts(self) -> tuple[list[Episode], np.ndarray]:
        """Some conversations, and the reward of each of their turns."""
        judged = self.judge_pairs(self.play_pairs(self.settings.rollouts // 2))
        episodes = [episode for first, second, _ in judged for episode in (first, second)]
        return episodes, at_the_ends(episodes, [p for *_, c in judged for p in (c - 0.5, 0.5 - c)])

    def play_pairs(self, count: int) -> list[Episode]:
        return self.setup.play(np.repeat(self.seeds(count), 2).tolist(), self.player())

    def player(self) -> Policy:
        return self.policy(self.rng)

    def judge_pairs(self, pairs: Sequence[Episode]) -> list[tuple[Episode, Episode, float]]:
        """A pair with an unreadable verdict is left out."""
        found = (
            (*pair, self.setup.prefer(*pair)) for pair in zip(pairs[::2], pairs[1::2], strict=True)
        )
        return [(first, second, chance) for first, second, chance in found if chance is not None]

    def worth_of_ending(self, episode: Episode) -> float:
        return 0.0


class MTPOTau(MTPO):
    """Both are played by the geometric mixture of the policy and μ."""

    def player(self) -> Policy:
        def mixed(each: Sequence[Choices]) -> Tensor:
            return torch.lerp(each[0].logits, each[1].logits, self.settings.mixing)

        return self.network.policy(mixed, self.rng, [self.reference])


class RLHF(MTPO):
    """A Bradley-Terry reward for whole conversations is fitted once, to pairs that μ played."""

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self.rewarder = network.twin()

    def prepare(self) -> None:
        super().prepare()
        self.rewarder.load_state_dict(self.network.state_dict())
        if not (judged := self.comparisons()):
            raise ModelError("None of the judge's replies held a verdict. Use another judge.")
        optimiser = adam(self.rewarder, self.settings.learning_rate)
        for rows in self.batches(len(judged), REWARD_EPOCHS):
            firsts, seconds, chances = zip(*(judged[row] for row in rows), strict=True)
            first, second = self.reward(firsts), self.reward(seconds)
            descend(optimiser, losses.bradley_terry(first, second, self.rewarder.tensor(chances)))

    def comparisons(self) -> Sequence[tuple[Any, Any, float]]:
        return self.judge_pairs(self.play_pairs(self.settings.comparisons))

    def reward(self, compared: Sequence[Any]) -> Tensor:
        return self.rewarder.values([episode.last for episode in compared])

    @torch.no_grad()
    def rewarded_rollouts(self) -> tuple[list[Episode], np.ndarray]:
        """A quarter of a Bradley-Terry reward is on the scale of a chance of being preferred."""
        episodes = self.rollouts()
        return episodes, at_the_ends(episodes, (self.reward(episodes) / 4).tolist())


class SingleTurnRLHF(RLHF):
    """The reward is for one reply, from pairs that part at it and that μ finishes.

    Each reply is then trained for its own reward alone.
    """

    discount = 0.0

    def comparisons(self) -> Sequence[tuple[Any, Any, float]]:
        seeds, policy = self.seeds(self.settings.comparisons), self.policy(self.rng)
        firsts = dict(zip(seeds, self.setup.play(seeds, policy), strict=True))
        forks = {seed: int(self.rng.integers(len(firsts[seed].turns))) for seed in seeds}

        def alike_at_first(running: Sequence[LiveEpisode]) -> list[str]:
            actions = list(policy(running))
            for place, live in enumerate(running):
                if (turn := len(live.episode.turns)) < forks[live.seed]:
                    actions[place] = firsts[live.seed].turns[turn].action
            return actions

        found = []
        for seed, second in zip(seeds, self.setup.play(seeds, alike_at_first), strict=True):
            first, fork = firsts[seed], forks[seed]
            if (
                fork < len(second.turns)
                and (chance := self.setup.prefer(first, second)) is not None
            ):
                found.append((first.turns[fork], second.turns[fork], chance))
        return found

    def reward(self, compared: Sequence[Any]) -> Tensor:
        decisions = self.rewarder.decide(compared)
        return decisions.taken(self.rewarder.critic.q(decisions.choices)[0])[decisions.last]

    @torch.no_grad()
    def rewarded_rollouts(self) -> tuple[list[Episode], np.ndarray]:
        episodes = self.rollouts()
        return episodes, self.reward(turns_of(episodes)).cpu().numpy() / 4


def at_the_ends(episodes: Sequence[Episode], rewards: Sequence[float]) -> np.ndarray:
    lengths = [len(episode.turns) for episode in episodes]
    spread = np.zeros(sum(lengths))
    spread[np.cumsum(lengths, dtype=int) - 1] = rewards
    return spread
