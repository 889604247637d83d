"""Random play, which finds out how an env behaves."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Generic, SupportsFloat, TypeVar

import gymnasium as gym
import numpy as np

from llmguide.core import SuccessSpec
from llmguide.step_values import finite_reward
from llmguide.success import SuccessTest, pays_off

FIRST_TRAINING_SEED = 2**32
"""Training draws its episodes' seeds from here up, and evaluation counts its own up from 0."""

LONGEST_EPISODE = 10_000
"""Where llmguide itself plays an env that has no time limit, it stops here."""

_LONGEST_HOLD = 64

Action = TypeVar("Action")
Reading = TypeVar("Reading")


def fresh_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Seeds for training episodes, without end."""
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
    """`readings` has what was read from each observation, so one more entry than `rewards`.

    `success` marks an ending for a plan to aim at. It may rest on `pays_off`, so it is never shown.
    """

    readings: list[Reading]
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    success: bool = False


class Flagged(gym.Wrapper):
    """Gives the user's `success` as the env's own flag, to a route that sees only the env."""

    def __init__(self, env: gym.Env, success: SuccessSpec) -> None:
        super().__init__(env)
        self._test = SuccessTest(env, success)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        self._test.reset(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        outcome = self._test(obs, finite_reward(reward), terminated, truncated, info)
        return obs, reward, terminated, truncated, {"is_success": outcome.success}


def random_episodes(
    env: gym.Env, read: Callable[[object], Reading], seed: int
) -> Iterator[Episode[Reading]]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(5,)))
    test = SuccessTest(env)
    for episode_seed in fresh_seeds(rng):
        obs, previous = env.reset(seed=episode_seed)[0], 0.0
        test.reset(obs)
        episode = Episode([read(obs)])
        for action in random_actions(env.action_space, rng):
            obs, paid, terminated, truncated, info = env.step(action)
            episode.readings.append(read(obs))
            episode.rewards.append(reward := finite_reward(paid))
            if terminated or truncated or len(episode.rewards) == LONGEST_EPISODE:
                known = test(obs, reward, terminated, truncated, info).success
                likely = terminated and pays_off(reward, previous)
                episode.terminated, episode.success = terminated, likely if known is None else known
                break
            previous = reward
        yield episode
