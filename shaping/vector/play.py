"""Lets an abstraction be learned from play, where only the whole vector env can be played."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from llmguide.core import Action, Observation
from llmguide.shaping.vector.infos import info_of


class FirstEnv(gym.Env):
    """The first env of a vector env. The others are given its actions, and count in `steps`."""

    def __init__(self, env: VectorEnv, mode: AutoresetMode) -> None:
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self._env, self._mode, self.steps = env, mode, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        return self._first(*self._env.reset(seed=seed, options=options))

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self._env.num_envs
        empty: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, empty)
        batch, rewards, terminated, truncated, infos = self._env.step(actions)
        self.steps += count
        (obs, info), ended = self._first(batch, infos), np.logical_or(terminated, truncated)
        if self._mode is AutoresetMode.SAME_STEP and ended[0]:
            obs, info = info["final_obs"], info["final_info"]
        elif self._mode is AutoresetMode.DISABLED and ended.any():
            self._env.reset(options={"reset_mask": ended})
        return obs, rewards[0], bool(terminated[0]), bool(truncated[0]), info

    def _first(self, obs: Observation, infos: Any) -> tuple[Observation, dict[str, Any]]:
        first = next(iterate(self._env.observation_space, obs))
        return deepcopy(first), info_of(infos, 0, self._env.num_envs)
