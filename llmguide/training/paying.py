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
from llmguide.envs.arrays import LazyInfos
from llmguide.shaping.handover import changed_reward, wrappers_outside
from llmguide.shaping.potentials import shaping_reward

_OURS = "llmguide's class for this learner, such as llmguide.PPO"


class LearnerRewards(VecEnvWrapper):
    """Outermost, it makes the learner's rewards from the task's and Φ, with the learner's γ.

    It goes by the steps and endings that the learner sees, so the shaping cancels under a wrapper
    that repeats actions or ends episodes too. A `VecNormalize` is left to normalise observations
    only. Any other change to the reward is refused, since the learner would silently lose it.

    Attributes:
        parts: Of the last step, for replay: the task's reward, any bonus, and Φ of s and s′.
    """

    def __init__(self, venv: VecEnv, model: Any) -> None:
        super().__init__(venv)
        self._model, self._normaliser = model, unwrap_vec_normalize(venv)
        self._bonus = venv.has_attr("policy_invariant")  # It is paid as the env reckons it.
        self._owing = self._bonus and venv.has_attr("take_owed")
        # As of the last step or reset. Where they are not known, the env's own last step will do.
        self._returns, self._potentials = np.full((2, venv.num_envs), np.nan)

    def reset(self) -> VecEnvObs:
        raise NotImplementedError("The learner resets its own env, and this only steps it.")

    def step_wait(self) -> VecEnvStepReturn:
        obs, received, dones, infos = self.venv.step_wait()
        returns, potentials, paid = (
            signal(infos, name) for name in ("task_return", "potential", "reward")
        )
        known, last = ~np.isnan(self._returns), signal(infos, "task_reward")
        # A reward of one step needs no sum. Steps may have gone by unseen, as when a callback
        # evaluates in this env, or a wrapper's `reset` takes some.
        raw = self._normaliser.get_original_reward() if self._normaliser else received
        task = np.where(_differ(raw, last), np.where(known, returns - self._returns, raw), last)
        expected = self._normaliser.normalize_reward(task) if self._normaliser else task
        check_unchanged(self.venv, received[known], expected[known])
        ahead = np.where(true_endings(dones, infos), 0, potentials)
        made = task + shaping_reward(float(self._model.gamma), self._potentials, ahead)
        if self._owing:
            paid = task + self.venv.env_method("take_owed")
        rewards = paid if self._bonus else np.where(known, made, paid)
        before = np.where(known, self._potentials, task + self._model.gamma * ahead - paid)
        self.parts = (
            task,
            (paid - task) * self._bonus,
            np.stack([before, ahead], 1) * (not self._bonus),
        )
        self._returns, self._potentials = returns, potentials
        for env in dones.nonzero()[0]:
            start = self.unwrapped.reset_infos[env].get("llmguide", {})
            returns[env], potentials[env] = (
                start.get(n, np.nan) for n in ("task_return", "potential")
            )
        return obs, rewards.astype(np.float32), dones, infos


@contextmanager
def taken_over(model: Any) -> Iterator[VecEnv | None]:
    """The model's env to learn from, shaped with the model's γ. It is None if nothing is added."""
    if (venv := model.env) is None or not venv.has_attr("hand_over"):
        yield None
        return
    try:
        adds = any(venv.env_method("hand_over", model.gamma))
        if adds:
            _refuse_reward_wrappers(venv)
        yield LearnerRewards(venv, model) if adds else None
    finally:
        venv.env_method("hand_over", None)


def adds_shaping(venv: VecEnv) -> bool:
    """Taking back what was never handed over changes nothing, and tells."""
    return venv.has_attr("shaping_gamma") and any(venv.env_method("hand_over", None))


def adds_potential(venv: VecEnv, gamma: float) -> bool:
    """For a learner that has taken the shaping over: whether it is a Φ, and not a bonus."""
    shaped = venv.has_attr("shaping_gamma") and not venv.has_attr("policy_invariant")
    return shaped and any(venv.env_method("hand_over", gamma))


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
                f"optimal policy. Pass norm_reward=False, or use {_OURS}."
            )
        if isinstance(layer, Monitor | VecMonitor) and layer.results_writer is not None:
            raise InputError(
                f"This {type(layer).__name__} lies outside the shaping, so its file would hold "
                "shaped returns. Put it inside, as in llmguide.wrap(Monitor(env, filename)), or "
                f"use {_OURS}."
            )


def check_stock_step(
    venv: VecEnv, rewards: np.ndarray, dones: np.ndarray, infos: Sequence[dict[str, Any]]
) -> None:
    check_unchanged(venv, rewards, signal(infos, "reward"))
    if dones.any() and signal(infos, "potential")[true_endings(dones, infos)].any():
        raise InputError(
            "A wrapper outside the shaping terminates episodes, so the agent would keep the "
            f"shaping that it had earned. Put that wrapper inside, or use {_OURS}."
        )


def true_endings(dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> np.ndarray:
    return dones & ~np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)


def signal(infos: Sequence[dict[str, Any]], name: str) -> np.ndarray:
    if isinstance(infos, LazyInfos) and (column := infos.column(name)) is not None:
        return column
    try:
        return np.array([info["llmguide"][name] for info in infos], float)
    except KeyError:
        raise InputError(
            'A wrapper outside the shaping drops info["llmguide"], which the learner reads. Let it '
            "pass that key on, or put it inside, as in llmguide.wrap(Wrapper(env))."
        ) from None


def check_unchanged(venv: VecEnv, received: np.ndarray, expected: np.ndarray) -> None:
    """It sees any wrapper's effect, in a worker process too."""
    if _differ(received, expected).any():
        harmless = Monitor | VecMonitor | VecNormalize | gym.ObservationWrapper | gym.ActionWrapper
        raise changed_reward(w for w in wrappers_outside(venv) if not isinstance(w, harmless))


def _differ(received: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.abs(received - expected) > 1e-5 * np.abs(expected) + 1e-7


def _refuse_reward_wrappers(venv: VecEnv) -> None:
    """At once, since on a sparse task their effect may show only much later."""
    kinds = gym.RewardWrapper | NormalizeReward
    if found := [layer for layer in wrappers_outside(venv) if isinstance(layer, kinds)]:
        raise changed_reward(found)
