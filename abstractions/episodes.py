"""Random play, which finds out how an env behaves."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import gymnasium as gym
import numpy as np

from llmguide.core import succeeded

FIRST_TRAINING_SEED = 2**32
"""Training draws its episodes' seeds from here up, so any smaller seed is held out."""

LONGEST_EPISODE = 10_000
"""Where llmguide itself plays an env that has no time limit, it stops here."""

_LONGEST_HOLD = 64


def random_actions(space: gym.Space[Any], rng: np.random.Generator) -> Iterator[Any]:
    """Each is held for up to some length, which lets momentum build (Dabney et al., 2021)."""
    space = copy.deepcopy(space)
    space.seed(int(rng.integers(2**32)))
    longest = math.log(_LONGEST_HOLD) * min(1.5 * rng.random(), 1)
    while True:
        yield from repeat(space.sample(), int(math.exp(longest * rng.random() ** 0.5)))


@dataclass
class Episode:
    """`seen` has one more entry than `rewards`."""

    seen: list[Any]
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    success: bool = False


def random_episodes(env: gym.Env, read: Callable[[Any], Any], seed: int) -> Iterator[Episode]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(5,)))
    while True:
        episode = Episode([read(env.reset(seed=int(rng.integers(FIRST_TRAINING_SEED, 2**63)))[0])])
        previous = 0.0
        for action in random_actions(env.action_space, rng):
            obs, reward, episode.terminated, truncated, info = env.step(action)
            episode.seen.append(read(obs))
            episode.rewards.append(float(reward))
            if episode.terminated or truncated or len(episode.rewards) == LONGEST_EPISODE:
                episode.success = succeeded(episode.terminated, float(reward), previous, info)
                break
            previous = float(reward)
        yield episode
