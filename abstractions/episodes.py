"""Random play, which finds out how an env behaves."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Generic, TypeVar

import gymnasium as gym
import numpy as np

from llmguide.family import family_of

FIRST_TRAINING_SEED = 2**32
"""Training draws its episodes' seeds from here up, so any smaller seed is held out."""

LONGEST_EPISODE = 10_000
"""Where llmguide itself plays an env that has no time limit, it stops here."""

_LONGEST_HOLD = 64

Action = TypeVar("Action")
Reading = TypeVar("Reading")


def fresh_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Seeds for training episodes, without end. Any seed under 2**32 is held out from these."""
    while True:
        yield int(rng.integers(FIRST_TRAINING_SEED, 2**63))


def random_actions(space: gym.Space[Action], rng: np.random.Generator) -> Iterator[Action]:
    """Each is held for up to some length, which lets momentum build (Dabney et al., 2021)."""
    space = copy.deepcopy(space)
    space.seed(int(rng.integers(2**32)))
    longest = math.log(_LONGEST_HOLD) * min(1.5 * rng.random(), 1)
    while True:
        yield from repeat(space.sample(), int(math.exp(longest * rng.random() ** 0.5)))


@dataclass
class Episode(Generic[Reading]):
    """`readings` has what was read from each observation, so one more entry than `rewards`."""

    readings: list[Reading]
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    success: bool = False


def random_episodes(
    env: gym.Env, read: Callable[[object], Reading], seed: int
) -> Iterator[Episode[Reading]]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(5,)))
    succeeded = family_of(env).succeeded
    for episode_seed in fresh_seeds(rng):
        episode = Episode([read(env.reset(seed=episode_seed)[0])])
        previous = 0.0
        for action in random_actions(env.action_space, rng):
            obs, reward, episode.terminated, truncated, info = env.step(action)
            episode.readings.append(read(obs))
            episode.rewards.append(float(reward))
            if episode.terminated or truncated or len(episode.rewards) == LONGEST_EPISODE:
                episode.success = succeeded(episode.terminated, float(reward), previous, info)
                break
            previous = float(reward)
        yield episode
