"""`llmguide.MaskablePPO`, on sb3-contrib's class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from llmguide.masks import METHOD, check_maskable
from llmguide.training.acting import VectorMasks, mask_source
from llmguide.training.rollout_learner import OnPolicyRecipe


class MaskablePPO(OnPolicyRecipe, sb3_contrib.MaskablePPO):
    """sb3-contrib's PPO with action masks, with the recipe of `llmguide.PPO`.

    It takes the arguments of sb3-contrib's class, and saves files that that class loads. It adds
    the shaping itself, and `ep_rew_mean` is the task's own return. It reads the masks from the
    env's `action_masks()`, or else from `info["action_mask"]`.

    Args:
        policy: A maskable policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: sb3-contrib's other arguments, in its order.
        adapt: As in `llmguide.PPO`.
        **kwargs: sb3-contrib's other arguments, by name. One that you pass replaces the recipe's.
            The defaults are those of `llmguide.PPO`.

    Attributes:
        mask_source: The masks that it last learned with: "env", "abstraction", or None for none.
    """

    _algo = "ppo"
    mask_source: str | None = "env"
    _last_masks: list[object] | None = None
    """What came in `info` with `_last_obs`. It is None straight after a reset."""

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(env, gym.Env | VecEnv):
            check_maskable(env.action_space)
        return super()._recipe(env, given)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        reset_num_timesteps: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[int, BaseCallback]:
        if reset_num_timesteps or self._last_obs is None:
            self._last_masks = None
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        self.mask_source = mask_source(env) if use_masking else None
        masks = VectorMasks(env, self._last_masks, needed=use_masking)
        self._last_masks, stepped = masks.shown, _Masked(self._shaped_env or env, masks)
        return super().collect_rollouts(
            stepped, callback, rollout_buffer, n_rollout_steps, use_masking
        )


class _Masked(VecEnvWrapper):
    """Answers sb3-contrib's call for the masks, wherever the env keeps them."""

    def __init__(self, venv: VecEnv, masks: VectorMasks) -> None:
        super().__init__(venv)
        self._masks, self._all = masks, range(venv.num_envs)

    def reset(self) -> VecEnvObs:
        raise NotImplementedError("The learner resets its own env, and this only steps it.")

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._masks.note(dones, infos, self._all)
        return obs, rewards, dones, infos

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == METHOD or self.venv.has_attr(attr_name)

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[np.ndarray]:
        if method_name == METHOD:
            return list(self._masks.now(list(self._get_indices(kwargs.get("indices")))))
        return self.venv.env_method(method_name, *args, **kwargs)
