"""What the two memories share: a frozen model, and a flat observation that ends in its state."""

from __future__ import annotations

from functools import cached_property

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.arguments import flag, whole
from llmguide.core import InputError
from llmguide.models import checkpoints
from llmguide.roles.arguments import WrappingRole
from llmguide.roles.frozen_model import LIMIT, FrozenModel


class MemoryRole(WrappingRole):
    """A role that adds a frozen model's state to the observation, and leaves the reward alone."""

    policy_invariant = True

    def __init__(self, model: str, pretrained: bool, window: int, seed: int, device: str) -> None:
        checkpoints.weights_of(model, "A memory")
        window, seed = whole("window", window, 1, 1024), whole("seed", seed, 0, 2**32)
        self._model_arguments = model, flag("pretrained", pretrained), window, seed, device

    @cached_property
    def frozen(self) -> FrozenModel:
        """Loaded at first use, so that a study checks its arms quickly."""
        return FrozenModel(*self._model_arguments)


class ObservationJoiner:
    """Flattens observations, with discrete values one-hot and bytes scaled to end at 1."""

    def __init__(self, inner: gym.Space[object], width: int) -> None:
        flat = spaces.flatten_space(inner) if inner.is_np_flattenable else None
        if not isinstance(flat, spaces.Box):
            raise InputError(
                f"A memory needs observations with a flat form, not {inner}. For a grid level, "
                "wrap llmguide.make(id, planner=None)."
            )
        self._inner, self._unit = inner, 255 if flat.dtype == np.uint8 else 1
        # A state has the weight of a few ordinary inputs, however wide the model is.
        self._gain = 8 / width**0.5
        bound = np.full(width, LIMIT * self._gain)
        low, high = (np.r_[e / self._unit, s * bound] for e, s in ((flat.low, -1), (flat.high, 1)))
        self.space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.size, self.blank = flat.shape[0], np.zeros(width, np.float32)

    def flat(self, obs: object) -> np.ndarray:
        return np.asarray(spaces.flatten(self._inner, obs), np.float32) / self._unit

    def joined(self, flat: np.ndarray, state: np.ndarray) -> np.ndarray:
        return np.concatenate([flat, self._gain * state], -1).clip(self.space.low, self.space.high)
