"""Learners that use the data alone. A step is one update."""

from __future__ import annotations

import copy
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from llmguide.text import losses
from llmguide.text.methods.base import BC, TrainingSetup, best_share, descend, turns_of
from llmguide.text.networks.base import NEVER, Choices, Decisions, Network
from llmguide.training.search_spaces import Space, log_range

SUPPORT = 0.02
"""Q is trusted only for choices that BC finds at least this likely, beside its favourite."""
POLYAK, HALVING = 0.1, 300


class FilteredBC(BC):
    space: ClassVar[Space] = {**BC.space, "keep": [0.1, 0.2, 0.3, 0.5]}
    needs_reward = True

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self.turns = turns_of(best_share(setup.data, setup.settings.keep))


class MonteCarlo(BC):
    space: ClassVar[Space] = {
        **BC.space,
        "beta": log_range(1, 64),
        "conservatism": log_range(0.003, 0.3),
    }
    needs_reward = True

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        # From a low return, as an expectile rises quickly and falls slowly.
        network.critic.start_at(float(np.quantile(self.returns, 0.1)) / self.scale)

    def round(self, done: int) -> int:
        rows, turns = self.sample()
        decisions = self.network.decide(turns)
        q = self.network.critic.q(decisions.choices)
        caution = self.settings.conservatism * losses.conservative(decisions, q)
        loss = losses.imitation(decisions) + caution + self.value_loss(decisions, q, rows)
        # An expectile turns the noise in Q into values that are too high, so the rate falls.
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate / (1 + done / HALVING)
        descend(self.optimiser, loss)
        return 1

    def value_loss(self, decisions: Decisions, q: Tensor, rows: np.ndarray) -> Tensor:
        return losses.monte_carlo(
            decisions, q, self.network.tensor(self.returns[rows] / self.scale)
        )

    def q(self, choices: Choices) -> Tensor:
        return self.network.critic.q(choices).amin(0)

    def logits(self, choices: Choices) -> Tensor:
        logits = choices.logits
        unseen = logits < logits.amax(-1, keepdim=True) + np.log(SUPPORT)
        return (logits + self.settings.beta * self.q(choices)).masked_fill(unseen, NEVER)


class ILQL(MonteCarlo):
    space: ClassVar[Space] = {**MonteCarlo.space, "expectile": [0.6, 0.7, 0.9]}

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self.slow = copy.deepcopy(network.critic)
        self._following: list[str | None] = []
        for episode in setup.data:
            self._following += [turn.observation for turn in episode.turns[1:]]
            self._following.append(None if episode.terminated else episode.last)

    def value_loss(self, decisions: Decisions, q: Tensor, rows: np.ndarray) -> Tensor:
        network, following = self.network, [self._following[row] for row in rows.tolist()]
        later = network.tensor([self.turns[row].reward / self.scale for row in rows.tolist()])
        with torch.no_grad():
            if going := {place: each for place, each in enumerate(following) if each is not None}:
                later[list(going)] += self.settings.gamma * network.values(list(going.values()))
            torch._foreach_lerp_([*self.slow.parameters()], [*network.critic.parameters()], POLYAK)
            slow_q = self.slow.q(decisions.choices)
        v = network.critic.v(decisions.choices.states)
        return losses.ilql(decisions, q, v, slow_q, later, self.settings.expectile)
