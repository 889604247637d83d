"""A learner that says what is wrong with its env, where SB3's would crash or learn nonsense."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError, LLMGuideError
from llmguide.envs.arrays import ArrayVecEnv
from llmguide.training.spaces import check_images, check_spaces
from llmguide.training.stepping import ChannelsFirst


class CheckedLearner(BaseAlgorithm):
    """It refuses spaces that its policy cannot take, and stops at a number that is not finite."""

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, gym.Env | VecEnv):
            check_spaces(env.observation_space, env.action_space)
        if isinstance(env, ArrayVecEnv) and is_image_space(env.observation_space):
            env = ChannelsFirst(env)
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)

    def _setup_model(self) -> None:
        check_images(self.observation_space, self.policy_class, self.policy_kwargs)
        super()._setup_model()  # type: ignore[safe-super]

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        try:
            whole = super().collect_rollouts(*args, **kwargs)  # type: ignore[misc]
        except ValueError:  # torch's distributions raise it on a NaN.
            seen = self._last_obs
            self._check("an observation", seen.values() if isinstance(seen, dict) else [seen])
            raise
        if whole and hasattr(self, "rollout_buffer"):
            self._check("a reward", [self.rollout_buffer.rewards])
        return whole

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        super().learn(*args, **kwargs)  # type: ignore[safe-super]
        if not all(weights.isfinite().all() for weights in self.policy.parameters()):
            raise LLMGuideError(
                f"The policy's weights became NaN by step {self.num_timesteps:,}. Check that the "
                "env's observations are finite, or lower the learning rate."
            )
        return self

    def _check(self, what: str, arrays: Iterable[Any]) -> None:
        if not all(np.isfinite(each).all() for each in arrays):
            raise InputError(
                f"By step {self.num_timesteps:,}, the env had given {what} that is NaN or "
                "infinite. Mend the env, or the wrapper that changes it."
            ) from None
