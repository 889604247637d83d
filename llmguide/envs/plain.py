"""The vector env for whatever cannot be compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from llmguide.envs.seeds import chosen_seed, training_seeds


class PlainVecEnv(DummyVecEnv):
    """Seeded so that no two runs share levels, which they do under SB3's `seed + i`."""

    levels, held_out = None, 0

    def __init__(self, builders: list[Callable[[], gym.Env]]) -> None:
        super().__init__(builders)
        for name in ("layout", "planning", "shaping_gamma", "policy_invariant"):
            if self.envs[0].has_wrapper_attr(name):
                setattr(self, name, self.envs[0].get_wrapper_attr(name))
        if hasattr(self, "planning") or self.has_attr("masked_by_abstraction"):
            self.abstraction = self.envs[0].get_wrapper_attr("abstraction")

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._seeds = training_seeds(chosen_seed(seed), self.num_envs).tolist()
        return self._seeds

    def use_evaluation_seeds(self, first: int = 0) -> None:
        """At the next `reset`, env i starts on the level of seed `first` + i."""
        self._seeds = list(range(first, first + self.num_envs))

    def step_arrays(
        self, actions: np.ndarray, only: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """`step`, always shaped, or for `only` some envs. It copies no observation or info."""
        obs, infos = self.buf_obs.get(None, self.buf_obs), self.buf_infos.copy()  # type: ignore[call-overload]
        rewards, dones = np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        for index in range(self.num_envs) if only is None else only:
            env = self.envs[index]
            seen, _, terminated, truncated, info = env.step(actions[index])
            rewards[index] = info["llmguide"]["reward"]
            infos[index], info["TimeLimit.truncated"] = info, truncated and not terminated
            if terminated or truncated:
                dones[index], info["terminal_observation"] = True, deepcopy(seen)
                seen, self.reset_infos[index] = env.reset()
            self._save_obs(index, seen)
        return obs, rewards, dones, infos
