"""A learner's side of the shaping: it takes the adding over from the env, or else checks it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    unwrap_vec_normalize,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from llmguide.core import InputError
from llmguide.shaping.handover import changed_reward, wrappers_outside


class LearnerRewards(VecEnvWrapper):
    """Outermost, it puts the shaped reward in place of the task's, which the env now returns.

    So a `VecNormalize` normalises nothing that the learner learns from but observations. Any other
    change to the reward is refused, since the learner would silently lose it.
    """

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._normaliser = unwrap_vec_normalize(venv)

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, received, dones, infos = self.venv.step_wait()
        task = signal(infos, "task_reward")
        expected = self._normaliser.normalize_reward(task) if self._normaliser else task
        check_unchanged(self.venv, received, expected)
        return obs, signal(infos, "reward"), dones, infos


@contextmanager
def taken_over(venv: VecEnv | None, gamma: float) -> Iterator[VecEnv | None]:
    """The env to learn from, shaped with the learner's γ. It is None if nothing is added."""
    if venv is None or not venv.has_attr("hand_over"):
        yield None
        return
    try:
        adds = any(venv.env_method("hand_over", gamma))
        if adds:
            _refuse_reward_wrappers(venv)
        yield LearnerRewards(venv) if adds else None
    finally:
        venv.env_method("hand_over", None)


def adds_shaping(venv: VecEnv) -> bool:
    with_none = venv.has_attr("shaping_gamma") and venv.env_method("hand_over", None)
    return bool(with_none) and any(with_none)


def check_stock_set_up(venv: VecEnv, gamma: float) -> None:
    """For one of SB3's own learners, which gets the shaped reward through every wrapper."""
    shaped_with = venv.get_attr("shaping_gamma", 0)[0]
    if not math.isclose(shaped_with, gamma):
        raise InputError(
            f"The model's gamma is {gamma}, but the env is shaped with gamma={shaped_with}, so the "
            "shaping could change the optimal policy. Give both the same gamma. For a saved "
            f"model, use load(..., gamma={shaped_with})."
        )
    _refuse_reward_wrappers(venv)
    for layer in wrappers_outside(venv):
        if isinstance(layer, VecNormalize) and layer.norm_reward:
            raise InputError(
                "VecNormalize rescales and clips the shaped rewards, which could change the "
                "optimal policy. Pass norm_reward=False, or use llmguide.PPO or llmguide.A2C."
            )
        if isinstance(layer, Monitor | VecMonitor) and layer.results_writer is not None:
            raise InputError(
                f"This {type(layer).__name__} lies outside the shaping, so its file would hold "
                "shaped returns. Put it inside, as in llmguide.wrap(Monitor(env, filename)), or "
                "use llmguide.PPO or llmguide.A2C."
            )


def signal(infos: Sequence[dict[str, Any]], name: str) -> np.ndarray:
    try:
        return np.array([info["llmguide"][name] for info in infos], np.float32)
    except KeyError:
        raise InputError(
            'A wrapper outside the shaping drops info["llmguide"], which the learner reads. Let it '
            "pass that key on, or put it inside, as in llmguide.wrap(Wrapper(env))."
        ) from None


def check_unchanged(venv: VecEnv, received: np.ndarray, expected: np.ndarray) -> None:
    """It sees any wrapper's effect, in a worker process too."""
    if (np.abs(received - expected) > 1e-5 * np.abs(expected) + 1e-9).any():
        harmless = Monitor | VecMonitor | VecNormalize | gym.ObservationWrapper | gym.ActionWrapper
        raise changed_reward(w for w in wrappers_outside(venv) if not isinstance(w, harmless))


def _refuse_reward_wrappers(venv: VecEnv) -> None:
    """At once, since on a sparse task their effect may show only much later."""
    kinds = gym.RewardWrapper | NormalizeReward
    if found := [layer for layer in wrappers_outside(venv) if isinstance(layer, kinds)]:
        raise changed_reward(found)
