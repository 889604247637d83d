"""Each learner's loss, over decisions. A decision is a token, or a whole action in frozen mode."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from llmguide.text.networks.base import NEVER, Decisions

CLIP, LAMBDA = 0.2, 0.95


def imitation(d: Decisions) -> Tensor:
    """−log π(a | s)."""
    return -d.logprobs.mean()


def conservative(d: Decisions, q: Tensor) -> Tensor:
    """The cross-entropy of softmax Q(s, ·) against the data's choice, summed over the heads."""
    return -d.taken(q.masked_fill(d.logits == NEVER, NEVER).log_softmax(-1)).mean(-1).sum()


def monte_carlo(d: Decisions, q: Tensor, returns: Tensor) -> Tensor:
    """(Q(s, a) − Σ γᵏ r)²."""
    return (d.taken(q) - returns[d.turn]).square().mean(-1).sum()


def ilql(d: Decisions, q: Tensor, v: Tensor, slow_q: Tensor, later: Tensor, tau: float) -> Tensor:
    """Σᵢ (r + γV(s′) − Qᵢ)² + |τ − 1[u < 0]|·u², with u = min(Q̄₁, Q̄₂) − V(s) (Snell et al., 2023).

    `later` is r + γV after each turn. Within a turn, s′ is the next token, with no discount.
    """
    targets = torch.where(d.last, later[d.turn], v.roll(-1)).detach()
    gaps = d.taken(slow_q).min(0).values.detach() - v
    expectile = (tau - (gaps < 0).float()).abs() * gaps.square()
    return (d.taken(q) - targets).square().mean(-1).sum() + expectile.mean()


def clipped(d: Decisions, old_logprobs: Tensor, advantages: Tensor) -> Tensor:
    """PPO's surrogate. Each decision has its turn's advantage."""
    ratios, gains = (d.logprobs - old_logprobs).exp(), advantages[d.turn]
    return -torch.minimum(ratios * gains, ratios.clamp(1 - CLIP, 1 + CLIP) * gains).mean()


def regularised(d: Decisions, reference: Decisions, advantages: Tensor, alpha: float) -> Tensor:
    """MTPO's −Â·log π + α·KL(π ‖ μ)."""
    return (alpha * divergence(d, reference) - advantages[d.turn] * d.logprobs).mean()


def divergence(d: Decisions, reference: Decisions) -> Tensor:
    """KL(π ‖ μ) at each decision."""
    own, other = d.logits.log_softmax(-1), reference.logits.log_softmax(-1).detach()
    return (own.exp() * (own - other).masked_fill(d.logits == NEVER, 0)).sum(-1)


def entropy(d: Decisions) -> Tensor:
    logs = d.logits.log_softmax(-1)
    return -(logs.exp() * logs).sum(-1).mean()


def bradley_terry(first: Tensor, second: Tensor, preferred: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(first - second, preferred)


def discounted(rewards: Sequence[float] | np.ndarray, gamma: float) -> np.ndarray:
    """Σ γᵏ r from each turn on."""
    sums, total = np.zeros(len(rewards)), 0.0
    for place in reversed(range(len(rewards))):
        sums[place] = total = rewards[place] + gamma * total
    return sums


def advantages(rewards: np.ndarray, values: np.ndarray, end: float, gamma: float) -> np.ndarray:
    """GAE, over one episode whose last observation is worth `end`."""
    return discounted(rewards + gamma * np.append(values[1:], end) - values, gamma * LAMBDA)
