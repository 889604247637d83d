"""One model's side of a rollout: its env, its callback and its buffer."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import LLMGuideError
from llmguide.training.fast.buffer import LeanBuffer
from llmguide.training.stepping import is_ours, steps_by_arrays


class Rollout:
    """Does what SB3's `collect_rollouts` does, in its order, for actions chosen elsewhere.

    Args:
        model: The learner, whose step count, last observations and logs move on.
        env: Its vector env.
        callback: It sees the locals that SB3 would show it.
        buffer: Takes each step. Its `begin` has been called.
        evaluate: Gives the values of the last observations of the envs that were cut short.
    """

    def __init__(
        self,
        model: OnPolicyAlgorithm,
        env: VecEnv,
        callback: BaseCallback,
        buffer: LeanBuffer,
        evaluate: Callable[[np.ndarray, list[int]], np.ndarray],
    ) -> None:
        self._model, self._callback, self._buffer = model, callback, buffer
        self._evaluate = evaluate
        self._by_arrays, self._watched = steps_by_arrays(env, callback), not is_ours(callback)
        self._step = getattr(env, "step_arrays" if self._by_arrays else "step")
        callback.on_rollout_start()
        callback.update_locals(
            {
                "self": model,
                "env": env,
                "callback": callback,
                "rollout_buffer": buffer,
                "n_rollout_steps": buffer.buffer_size,
            }
        )

    def step(self, actions: np.ndarray, values: np.ndarray, log_probs: np.ndarray) -> bool:
        """Take and record one step. False if the callback ends training."""
        model = self._model
        if self._watched:
            obs_tensor = obs_as_tensor(np.array(model._last_obs), model.device)
            self._callback.update_locals({"obs_tensor": obs_tensor})
        new_obs, rewards, dones, infos = self._step(actions)
        model.num_timesteps += len(actions)
        self._callback.update_locals(
            {
                "n_steps": self._buffer.pos,
                "actions": actions,
                "clipped_actions": actions,
                "values": torch.from_numpy(values[:, None]),
                "log_probs": torch.from_numpy(log_probs),
                "new_obs": new_obs,
                "rewards": rewards,
                "dones": dones,
                "infos": infos,
            }
        )
        if not self._callback.on_step():
            return False

        ended = dones.nonzero()[0].tolist()
        if not self._by_arrays:
            model._update_info_buffer(infos, dones)
        elif ended:
            model._update_info_buffer([infos[i] for i in ended], dones[ended])
        cut_short = [
            i
            for i in ended
            if infos[i].get("TimeLimit.truncated")
            and infos[i].get("terminal_observation") is not None
        ]
        if cut_short:
            final = np.stack([infos[i]["terminal_observation"] for i in cut_short])
            rewards[cut_short] += model.gamma * self._evaluate(final, cut_short)

        self._buffer.append(actions, rewards, model._last_episode_starts, values, log_probs)
        model._last_obs, model._last_episode_starts = new_obs, dones
        return True

    def finish(self, last_values: np.ndarray) -> None:
        """Compute returns and advantages, and tell the callback."""
        if math.isnan(self._buffer.log_probs.sum()):
            raise LLMGuideError(
                f"The policy's output became NaN by step {self._model.num_timesteps:,}. Check that "
                "the env's observations and rewards are finite, or lower the learning rate."
            )
        values = torch.from_numpy(last_values[:, None])
        dones = np.asarray(self._model._last_episode_starts)
        self._buffer.compute_returns_and_advantage(values, dones)
        self._callback.update_locals({"values": values, "n_steps": self._buffer.pos})
        self._callback.on_rollout_end()
