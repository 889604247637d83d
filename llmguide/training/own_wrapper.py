"""A user's wrapper around a shaped env. The learner gets its rewards, and the logs the task's."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.core import InputError
from llmguide.shaping.handover import RewardLayer
from llmguide.shaping.signals import InfoLoggingTaskReturn
from llmguide.step_values import finite_reward
from llmguide.wrappers import wrappers_of

Wrap = Callable[[gym.Env], gym.Env]
_Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class _Tap(gym.Wrapper):
    """Under the user's wrapper, it pays the shaped reward, and notes what has really happened."""

    task = paid = 0.0
    steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.obs, info = self.env.reset(seed=seed, options=options)
        self.signals = self.first_signals = dict(info["llmguide"])
        return self.obs, info

    def step(self, action: Any) -> _Step:
        self.obs, _, terminated, truncated, info = self.env.step(action)
        self.signals = own = dict(info["llmguide"])
        self.task, self.paid = self.task + own["task_reward"], self.paid + own["reward"]
        self.steps += 1
        return self.obs, own["reward"], terminated, truncated, info


class OwnWrapper(RewardLayer):
    """It looks like the env under `wrap`, but for `info["llmguide"]["wrapper_reward"]`.

    That is what the user's wrapper has added, and `WrapperReward` pays it.
    """

    def __init__(self, env: gym.Env, wrap: Wrap) -> None:
        self._tap = _Tap(env)
        wrapped = wrap(self._tap)
        if not any(layer is self._tap for layer in wrappers_of(wrapped)):
            raise InputError(
                "wrapper(env) must return a gymnasium.Wrapper around the env that it is given, "
                f"not {wrapped!r:.100}."
            )
        super().__init__(wrapped)

    @property
    def shaped(self) -> gym.Env:
        """The env that the user's wrapper was given."""
        return self._tap.env

    @property
    def steps_inside(self) -> int:
        """The steps that the task has taken, which are more if the wrapper takes its own."""
        return self._tap.steps

    def is_part_of_the_agent(self) -> bool:
        """Whether the policy needs it, as it sees something else then. It resets the env."""
        tap = self._tap
        layers = takewhile(lambda layer: layer is not tap, wrappers_of(self))
        return (
            (self.observation_space, self.action_space) != (tap.observation_space, tap.action_space)
            or any(isinstance(layer, gym.ObservationWrapper) for layer in layers)
            or not data_equivalence(self.reset(seed=2**62)[0], tap.obs)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {**info, "llmguide": {**self._tap.first_signals, **self._tap.signals}}

    def step(self, action: Any) -> _Step:
        tap = self._tap
        tap.task = tap.paid = 0.0
        obs, reward, terminated, truncated, info = self.env.step(action)
        own = {**tap.signals, "task_reward": tap.task, "reward": tap.paid}
        own["wrapper_reward"] = finite_reward(reward) - tap.paid
        info = InfoLoggingTaskReturn(info, llmguide=own)
        return obs, self._returned(own), terminated, truncated, info


class WrapperReward(BaseCallback):
    def _on_step(self) -> bool:
        rewards = self.locals["rewards"]
        for env, info in enumerate(self.locals["infos"]):
            rewards[env] += info["llmguide"]["wrapper_reward"]
        return True
