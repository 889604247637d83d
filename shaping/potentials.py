"""What the potentials of all families share."""

from __future__ import annotations

from llmguide.abstractions.jit import kernel

START_SHARE = 0.25
LEAST_BASE = 0.9

SIGNAL_SIZE = 28
"""The numbers that `subgoal_obs` adds to an observation."""


@kernel
def shaping_reward(gamma: float, credited: float, potential: float) -> float:
    """F = γΦ(s′) − Φ(s) (Ng, Harada and Russell, 1999), with Φ(s) as it was last credited."""
    return gamma * potential - credited


@kernel
def base_for(length: float, gamma: float) -> float:
    """It lets Φ start at START_SHARE of R or more, and stays under γ."""
    return min(max(START_SHARE ** (1 / length), LEAST_BASE), gamma**1.25)
