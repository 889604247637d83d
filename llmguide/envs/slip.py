"""MEDIC's action noise."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from llmguide.arguments import number
from llmguide.core import InputError
from llmguide.family import family_of
from llmguide.step_values import action_number, plain_action


class Slip(gym.Wrapper, RecordConstructorArgs):
    """With `probability`, the action is drawn again, on grids from all but `done`.

    `reset(seed=...)` fixes the draws, which have a stream of their own and so leave the sequence of
    levels alone. `info["executed_action"]` is the action that ran.

    Args:
        env: An env with discrete actions.
        probability: The chance at each step.
    """

    def __init__(self, env: gym.Env, probability: float = 0.1) -> None:
        RecordConstructorArgs.__init__(self, probability=probability)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(f"Slip needs discrete actions, not {env.action_space}. Set slip=0.")
        self._probability = number("slip", probability, 0, 1)
        self._first, self._count = env.action_space.start, int(env.action_space.n)
        self._count = min(self._count, family_of(env).slip_actions or self._count)
        self._rng = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = plain_action(action, self.action_space)
        if self._rng.random() < self._probability:
            action = self._first + self._rng.integers(self._count)
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = info.copy()  # It keeps its class, which may be `InfoLoggingTaskReturn`.
        number = action_number(action)
        info["executed_action"] = action if number is None else number
        return obs, reward, terminated, truncated, info
