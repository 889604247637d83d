"""What the potentials of all families share."""

from __future__ import annotations

import zlib

import numpy as np

from llmguide.abstractions.jit import kernel

START_SHARE = 0.25
LEAST_BASE = 0.9

SIGNAL_SIZE = 28
"""The numbers that `subgoal_obs` adds to an observation."""


def hashed_signal(step: str | None, done: float, spare: int = 0) -> np.ndarray:
    """One input for the next step, by a hash of its name. Then `spare` ones, and what is done."""
    signal = np.zeros(SIGNAL_SIZE, np.float32)
    if step:
        signal[zlib.crc32(step.encode(errors="replace")) % (SIGNAL_SIZE - 1 - spare)] = 1
    signal[-1] = min(max(done, 0), 1)
    return signal


@kernel
def shaping_reward(gamma: float, credited: float, potential: float) -> float:
    """F = γΦ(s′) − Φ(s) (Ng, Harada and Russell, 1999), with Φ(s) as it was last credited."""
    return gamma * potential - credited


@kernel
def base_for(length: float, gamma: float) -> float:
    """It lets Φ start at START_SHARE of R or more, and stays under γ."""
    return min(max(START_SHARE ** (1 / length), LEAST_BASE), gamma**1.25)
