"""Rescales a potential that is far from what the task really pays for its goal."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

LEAST_RATIO, MOST_RATIO, AIM = 0.8, 8.0, 1.1
"""Of the goal's worth to Φ just before it. A Φ that rises only between sub-goals gives up to 4."""
LEAST_SEEN = 3


class Strength:
    """Any multiple of a potential is a potential, so the optimal policy stays.

    Where Φ is above the goal's worth, the agent would rather wait than finish. Where it is far
    below, the value network's errors drown it. A goal that pays at every step is worth r/(1 − γ).
    """

    def __init__(self, n_envs: int, gamma: float) -> None:
        self._gamma, self._ratios = gamma, deque[float](maxlen=15)
        self._potentials, self._rewards = np.zeros((2, n_envs))

    def watch(
        self, potentials: np.ndarray, rewards: np.ndarray, dones: np.ndarray, won: list[int]
    ) -> None:
        """One step of all envs. `won` has those that it left in a state of success."""
        for env in won:
            if rewards[env] > 0 and self._potentials[env] > 0:
                lasting = math.isclose(self._rewards[env], rewards[env]) and self._gamma < 1
                if dones[env] != lasting:
                    worth = rewards[env] / (1 - self._gamma if lasting else 1)
                    self._ratios.append(float(worth / self._potentials[env]))
        self._potentials, self._rewards = potentials * ~dones, rewards * ~dones

    def factor(self, present: float) -> float:
        """What to multiply Φ by. It stays at `present` while that is near enough."""
        if len(self._ratios) < LEAST_SEEN:
            return present
        usual, least = float(np.median(self._ratios)), min(self._ratios)
        fits = usual >= LEAST_RATIO * present and least <= MOST_RATIO * present
        return present if fits else usual / AIM
