"""What a shaped goal env answers when hindsight replay asks about another goal."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.core import InputError

_STOCK, _OURS = "stable_baselines3.her.her_replay_buffer", "llmguide.training.hindsight"
_WORKER = "stable_baselines3.common.vec_env.subproc_vec_env"


def check_goal_env(observations: gym.Space, has_reward: bool) -> None:
    keys = observations.keys() if isinstance(observations, spaces.Dict) else ()
    if not {"achieved_goal", "desired_goal"} <= {*keys}:
        lack = f"its observations are {observations!s:.200}"
    elif not has_reward:
        lack = "it has no compute_reward"
    else:
        return
    raise InputError(
        f"Hindsight replay needs a goal env, and this is none: {lack}. A goal env has Dict "
        'observations with "achieved_goal" and "desired_goal", and a method compute_reward. '
        "Learn without hindsight, or give the env those. llmguide.make flattens a goal env's "
        "observations, so in a script use llmguide.wrap."
    )


def goal_methods(env: gym.Env, shaped: bool) -> dict[str, object]:
    """For the layer that `wrap` puts around `env` to offer, if that is a goal env."""
    if not env.has_wrapper_attr("compute_reward"):
        return {}
    goals = _Goals(env)
    offered = [goals.goal_endings, goals.compute_reward] if shaped else [goals.goal_endings]
    return {each.__name__: each for each in offered}


class _Goals:
    def __init__(self, env: gym.Env) -> None:
        self._env = env

    def compute_reward(self, *args: Any, **kwargs: Any) -> object:
        """The task's reward. SB3's own hindsight buffer would mix it with shaped ones."""
        rewards = self._env.get_wrapper_attr("compute_reward")(*args, **kwargs)
        return _FromWorker(rewards) if _WORKER in _callers() else _unless_mixed(rewards)

    def goal_endings(
        self, achieved: np.ndarray, goals: np.ndarray, infos: Sequence[dict[str, Any]]
    ) -> list[bool] | None:
        """The env's `compute_terminated` of each, which takes no batch. None if it has none."""
        if not self._env.has_wrapper_attr("compute_terminated"):
            return None
        ends = self._env.get_wrapper_attr("compute_terminated")
        try:
            return [bool(ends(*each)) for each in zip(achieved, goals, infos, strict=True)]
        except NotImplementedError:  # As gymnasium-robotics' GoalEnv leaves it.
            return None


class _FromWorker:
    """A worker process cannot see who asks, so the check is made as its answer is unpickled."""

    def __init__(self, rewards: object) -> None:
        self._rewards = rewards

    def __reduce__(self) -> tuple[object, ...]:
        return _unless_mixed, (self._rewards,)


def _unless_mixed(rewards: object) -> object:
    if _STOCK in (callers := _callers()) and _OURS not in callers:
        raise InputError(
            "SB3's HerReplayBuffer would mix this env's shaped rewards with unshaped ones for the "
            "goals that it relabels. Use llmguide.SAC or llmguide.DQN, with the same "
            "replay_buffer_class=HerReplayBuffer. They shape each transition for its new goal."
        )
    return rewards


def _callers() -> set[object]:
    names, frame = set(), inspect.currentframe()
    while frame is not None:
        names.add(frame.f_globals.get("__name__"))
        frame = frame.f_back
    return names
