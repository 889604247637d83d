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
    """Σᵢ (r + γV(s′) − Qᵢ)² + |τ − 1[u < 0]|·u², with u = min(Q̄₁, Q̄₂) − V(s).

    `later` is r + γV after each turn. Within a turn, s′ is the next real choice, with no discount.
    Where the data has no choice, V has Q's own target. That has the same fixed point, and an
    expectile there would only add its bias, once for each token.
    """
    count = len(v)
    places = torch.arange(count, device=v.device).masked_fill(d.forced, count)
    ahead = functional.pad(places[1:], (0, 1), value=count).flip(0).cummin(0).values.flip(0)
    within = functional.pad(d.turn, (0, 1), value=-1)[ahead] == d.turn
    targets = torch.where(within, functional.pad(v, (0, 1))[ahead], later[d.turn]).detach()
    gaps = torch.where(d.forced, targets, d.taken(slow_q).amin(0).detach()) - v
    weights = torch.where(d.forced, 0.5, (tau - (gaps < 0).float()).abs())
    return (d.taken(q) - targets).square().mean(-1).sum() + (weights * gaps.square()).mean()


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
