"""The actions and rewards of one step, in whatever type they come."""

from __future__ import annotations

from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np

from llmguide.core import Action, InputError

_LARGEST_REWARD = float(np.finfo(np.float32).max)


def plain_action(action: Action, space: gym.Space) -> Action:
    """A discrete action that comes as an array or a tensor, as from `predict`, becomes a scalar.

    An array cannot be the key of a dict, so gymnasium's own Taxi fails on one.
    """
    if isinstance(action, int | np.integer) or not isinstance(space, gym.spaces.Discrete):
        return action
    number = action_number(action) if hasattr(action, "shape") else None
    return action if number is None else space.dtype.type(number)


def action_number(action: Action) -> int | None:
    """The whole number in a scalar, an enum, or an array, tensor or list of one. Else None."""
    if isinstance(action, int | np.integer):
        return int(action)
    if isinstance(action, Enum):
        return action_number(action.value)
    if hasattr(action, "tolist"):
        action = action.tolist()
    if isinstance(action, list | tuple):
        return action_number(action[0]) if len(action) == 1 else None
    whole = isinstance(action, int) or (isinstance(action, float) and action.is_integer())
    return int(action) if whole else None


def checked_action(action: Action, count: int) -> int:
    """For an env of ours, whose actions count from 0."""
    if (number := action_number(action)) is None or not 0 <= number < count:
        raise InputError(f"An action is a whole number from 0 to {count - 1}, not {action!r}.")
    return number


def finite_reward(reward: Any) -> float:
    """As a float. Learners keep rewards in 32 bits, so a larger one counts as infinite."""
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError, OverflowError):
        value = np.nan
    if not abs(value) <= _LARGEST_REWARD:
        raise InputError(
            f"The env gave the reward {reward!r}, and a reward must be one finite number. Mend "
            "the env, or the wrapper that changes its rewards."
        )
    return value
