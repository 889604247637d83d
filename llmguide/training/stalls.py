"""Tells how long each episode has gone with no progress, and how often Φ gives any signal."""

from __future__ import annotations

from collections import deque

import numpy as np

from llmguide.abstractions.jit import kernel

LEAST_PATIENCE = 30
DENSE_SHARE = 0.03
"""A potential that rises on this share of the steps is dense. Random play gives about 0.15."""
DEAD_END_SHARE = 0.15
_RISE = 1e-9


class Stalls:
    """*Progress* is a new highest Φ of the episode, or a positive reward of the task's.

    An agent in a dead end stays there until the time limit, so such steps can be most of a
    rollout. They teach nothing, and a network carries what it fits to them over to other states.

    Attributes:
        ages: Each env's steps since its last progress.
        patience: The age up to which a step has full weight. It is twice the age by which nine
            stalls in ten have ended in progress, and at least `LEAST_PATIENCE`.
        density: 1 if Φ rises on `DENSE_SHARE` of the steps or more, and 0 if it never does.
    """

    def __init__(self, n_envs: int) -> None:
        self.ages, self.patience, self.density = np.zeros(n_envs), float(LEAST_PATIENCE), 1.0
        self._highest, self._last = np.full(n_envs, -np.inf), np.full(n_envs, np.inf)
        self._ended: deque[float] = deque(maxlen=200)
        self._rises = self._weight = 0.0
        self._long: deque[tuple[float, bool]] = deque(maxlen=64)

    def weigh(self, potentials: np.ndarray, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        """Each step's weight, (patience / age)², from `_hope` to 1. All are (steps, envs)."""
        ages, ended, rose = np.zeros((3, *dones.shape))
        _follow(potentials, rewards, dones, self._highest, self._last, self.ages, ages, ended, rose)
        self._ended.extend(ended[ended > 0].tolist())
        if self._ended:
            usual = sorted(self._ended)[int(0.9 * len(self._ended))]
            self.patience = max(LEAST_PATIENCE, 2 * usual)
        over = (ages >= self.patience) & (dones | (ended > 0))
        self._long.extend(zip(ages[over], ((ended > 0) | (rewards > 0))[over], strict=True))
        weights = np.clip((self.patience / (ages + 1)) ** 2, self._hope(ages), 1)
        kept = np.exp(-weights.sum() / 5000)
        self._rises = kept * self._rises + (weights * rose).sum()
        self._weight = kept * self._weight + weights.sum()
        self.density = min(self._rises / self._weight / DENSE_SHARE, 1.0)
        return weights

    def _hope(self, ages: np.ndarray) -> np.ndarray:
        """Of the latest long stalls that reached each age, the share that ended in progress.

        An agent that only goes in circles must learn from those steps how to get out.
        """
        lengths, overcome = np.array(sorted(self._long)).reshape(-1, 2).T
        shorter = np.searchsorted(lengths, ages)
        later = np.append(np.cumsum(overcome[::-1])[::-1], 0)
        return later[shorter] / (len(lengths) - shorter + 1)


def dead_ends(weights: np.ndarray, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
    """The steps of episodes that have no hope left. There are none if the task pays in them."""
    hopeless = (weights <= 0.01) & ~dones
    return hopeless & (not rewards[hopeless].any())


def with_share(weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`weights`, raised so that these steps together weigh `DEAD_END_SHARE` of the whole."""
    each = DEAD_END_SHARE * min(weights.sum() / steps.sum(), 1)
    return np.maximum(weights, each * steps)


def in_proportion(weights: np.ndarray) -> np.ndarray:
    """As many indices as there are weights, each as often as its share. Equal ones give 0, 1, …"""
    return np.searchsorted(np.cumsum(weights) / weights.mean(), np.arange(weights.size) + 0.5)


@kernel
def _follow(
    potentials: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
    highest: np.ndarray,
    last: np.ndarray,
    age: np.ndarray,
    ages: np.ndarray,
    ended: np.ndarray,
    rose: np.ndarray,
) -> None:
    """Fill `ages`, the length of each stall that `ended` in progress, and where Φ `rose`."""
    for step in range(dones.shape[0]):
        for env in range(dones.shape[1]):
            value, ages[step, env] = potentials[step, env], age[env]
            margin = _RISE * abs(value)
            if dones[step, env]:
                highest[env], last[env], age[env] = -np.inf, np.inf, 0
                continue
            rose[step, env] = value > last[env] + margin
            age[env] += 1
            if value > highest[env] + margin or rewards[step, env] > 0:
                ended[step, env], age[env] = age[env] * (highest[env] > -np.inf), 0
            highest[env], last[env] = max(highest[env], value), value
