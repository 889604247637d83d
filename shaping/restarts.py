"""What a step means when it comes after an episode's end, with no `reset` between."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from llmguide.core import InputError
from llmguide.wrappers import wrappers_of

_NEVER_RESTART = ("gymnasium", "minigrid", "stable_baselines3", "llmguide")


def autoresets(env: gym.Env) -> bool:
    """Whether such a step is a reset, as gymnasium's `Autoreset` makes it."""
    return any(isinstance(layer, gym.wrappers.Autoreset) for layer in wrappers_of(env))


def was_reset(info: Mapping[str, Any]) -> bool:
    """Whether the step of a shaped env that gave `info` was such a reset. No other has a plan."""
    return "plan" in info.get("llmguide", ())


def check_going_on(env: gym.Env) -> None:
    """For a planned env that has played on, with no ending, in such a step."""
    for layer in (*wrappers_of(env), env.unwrapped):
        if type(layer).__module__.partition(".")[0] not in _NEVER_RESTART:
            raise InputError(
                "The episode had ended, and the env played on with no reset. If "
                f"{type(layer).__name__} restarts by itself, llmguide cannot tell where the new "
                "episode began. Call reset() after each ending, or put gymnasium's Autoreset "
                "wrapper around the shaped env."
            )
