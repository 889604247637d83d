"""Learners that use the data alone. A step is one update."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from llmguide.text import losses
from llmguide.text.episodes import Episode
from llmguide.text.methods.base import BC, TrainingSetup, Transitions, best_share, descend
from llmguide.text.networks.base import NEVER, Choices, Decisions, Network
from llmguide.training.search_spaces import Space, log_range

SUPPORT = 0.02
"""Q is trusted only for choices that BC finds at least this likely, beside its favourite."""
POLYAK, HALVING = 0.1, 300
GAP_LOGITS, LEAST_LOGITS, _LEAST_GAP = 160.0, 6.0, 0.05
"""Unless β is given, it makes the usual gap between the best Q and the worst so many logits,
divided by the usual number of choices. Among many, the highest Q is too often an error."""


class FilteredBC(BC):
    space: ClassVar[Space] = {**BC.space, "keep": [0.1, 0.2, 0.3, 0.5]}
    needs_reward = True

    def kept(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        return best_share(episodes, self.settings.keep)


class MonteCarlo(BC):
    space: ClassVar[Space] = {
        **BC.space,
        "beta": log_range(1, 256),
        "conservatism": log_range(0.003, 0.3),
    }
    needs_reward = steers = True

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self._heads = network.heads()
        if setup.measures is None and setup.data:
            # From a low return, as an expectile rises quickly and falls slowly.
            network.critic.start_at(float(np.quantile(self.data.returns, 0.1)) / self.scale)

    def round(self, done: int) -> int:
        s, (rows, turns) = self.settings, self.sample()
        decisions = self.network.decide(turns)
        q = self.network.critic.q(decisions.choices)
        loss = losses.imitation(decisions) + s.conservatism * losses.conservative(decisions, q)
        self.before_update()
        loss = loss + self.value_loss(decisions, q, self.data, rows)
        # An expectile turns the noise in Q into values that are too high, so the rate falls.
        self.optimiser.param_groups[0]["lr"] = rate = s.learning_rate / (1 + done / HALVING)
        descend(self.optimiser, loss)
        with torch.no_grad():
            kept = max(1 - rate * (s.weight_decay or 0), 0.0)
            torch._foreach_mul_(cast(list[Tensor], self._heads), kept)
            self._measure_gap(decisions.logits, q.amin(0))
        return 1

    def before_update(self) -> None:
        pass

    def value_loss(
        self, decisions: Decisions, q: Tensor, part: Transitions, rows: np.ndarray
    ) -> Tensor:
        returns = self.network.tensor(part.returns[rows] / self.scale)
        return losses.monte_carlo(decisions, q, returns)

    def errors(
        self, decisions: Decisions, part: Transitions, rows: np.ndarray
    ) -> dict[str, Tensor]:
        loss = self.value_loss(decisions, self.network.critic.q(decisions.choices), part, rows)
        return {
            **super().errors(decisions, part, rows),
            "value_loss": loss.expand_as(decisions.turn),
        }

    def q(self, choices: Choices) -> Tensor:
        return self.network.critic.q(choices).amin(0)

    @property
    def beta(self) -> float:
        if self.settings.beta is not None:
            return self.settings.beta
        logits = max(GAP_LOGITS / self.measures.get("choices", 1.0), LEAST_LOGITS)
        return logits / max(self.measures.get("gap", 1.0), _LEAST_GAP)

    def logits(self, choices: Choices) -> Tensor:
        steered = choices.logits + self.beta * self.q(choices)
        return steered.masked_fill(_unseen(choices.logits), NEVER)

    def _measure_gap(self, logits: Tensor, q: Tensor) -> None:
        """Running means of the best Q less the worst, and of the choices, where BC leaves any."""
        unseen = _unseen(logits)
        gaps = q.masked_fill(unseen, NEVER).amax(-1) - q.masked_fill(unseen, -NEVER).amin(-1)
        counts = (~unseen).sum(-1)
        for name, values in (("gap", gaps), ("choices", counts)) if (counts > 1).any() else ():
            old, new = self.measures.get(name, 1.0), values[counts > 1].float().mean().item()
            self.measures[name] = old + 0.05 * (new - old)


class ILQL(MonteCarlo):
    space: ClassVar[Space] = {**MonteCarlo.space, "expectile": [0.6, 0.7, 0.9]}

    def __init__(self, network: Network, setup: TrainingSetup) -> None:
        super().__init__(network, setup)
        self.slow = copy.deepcopy(network.critic)

    @torch.no_grad()
    def before_update(self) -> None:
        torch._foreach_lerp_([*self.slow.parameters()], [*self.network.critic.parameters()], POLYAK)

    def value_loss(
        self, decisions: Decisions, q: Tensor, part: Transitions, rows: np.ndarray
    ) -> Tensor:
        network, following = self.network, [part.following[row] for row in rows.tolist()]
        later = network.tensor([turn.reward / self.scale for turn in part.at(rows)])
        with torch.no_grad():
            if going := {place: each for place, each in enumerate(following) if each is not None}:
                later[list(going)] += self.settings.gamma * network.values(list(going.values()))
            slow_q = self.slow.q(decisions.choices)
        v = network.critic.v(decisions.choices.states)
        return losses.ilql(decisions, q, v, slow_q, later, cast(float, self.settings.expectile))


def _unseen(logits: Tensor) -> Tensor:
    return logits < logits.amax(-1, keepdim=True) + np.log(SUPPORT)
