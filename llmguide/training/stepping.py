"""How a learner steps its env: quickly for llmguide's own callbacks, and as SB3 does for others."""

from __future__ import annotations

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage


class ChannelsFirst(VecTransposeImage):
    """What SB3 puts around an env of images, for a compiled one, whose `step_arrays` it keeps."""

    venv: Any

    def step_arrays(self, *args: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        obs, rewards, dones, infos = self.venv.step_arrays(*args)
        infos.finals = {env: self.transpose_image(last) for env, last in infos.finals.items()}
        return self.transpose_image(obs), rewards, dones, infos


def steps_by_arrays(env: VecEnv, callback: BaseCallback) -> bool:
    """Whether to use `step_arrays`, whose results the next step overwrites.

    A wrapper forwards attributes, so asking the instance would bypass it. A subclass that changes
    `step` would be bypassed by an inherited method.
    """
    return "step_arrays" in vars(type(env)) and is_ours(callback)


def is_ours(callback: BaseCallback) -> bool:
    """Any other callback may keep what it is given, or read any of SB3's locals."""
    if type(callback) is CallbackList:
        return all(map(is_ours, callback.callbacks))
    return type(callback).__module__.startswith("llmguide.")
