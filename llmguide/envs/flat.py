"""Encodes any env's observations as flat vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from stable_baselines3.common.preprocessing import is_image_space

from llmguide.core import InputError, Record
from llmguide.shaping.potentials import SIGNAL_SIZE

_WIDEST_RANGE = 1e6


def flattened(env: gym.Env) -> gym.Env:
    """Images are left for SB3 to scale."""
    space = env.observation_space
    signalled = isinstance(space, spaces.Dict) and {*space} == {"observation", "subgoal"}
    if signalled and is_image_space(image := space["observation"]):  # type: ignore[index]
        has_room = math.prod(sorted(image.shape)[1:]) >= SIGNAL_SIZE
        return SignalChannel(env) if has_room else Flat(env)
    return env if is_image_space(space) else Flat(env)


class SignalChannel(gym.ObservationWrapper, RecordConstructorArgs):
    """Adds the sub-goal signal to an image as one more channel, over which it repeats."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        shape = list(env.observation_space["observation"].shape)  # type: ignore[index]
        self._axis = int(np.argmin(shape))
        self._shape = [1 if axis == self._axis else size for axis, size in enumerate(shape)]
        shape[self._axis] += 1
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        signal = signal_channel(observation["subgoal"], self._shape)
        return np.concatenate([observation["observation"], signal], self._axis)


def signal_channel(signal: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    size = math.prod(shape)
    return np.tile((255 * signal).astype(np.uint8), size // len(signal) + 1)[:size].reshape(shape)


class Flat(gym.ObservationWrapper, RecordConstructorArgs):
    """Gives each observation as its `Flattener` does."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self._flatten = Flattener(env.observation_space)
        self.observation_space = self._flatten.space

    def observation(self, observation: Any) -> np.ndarray:
        return self._flatten(observation)

    def as_step(self) -> Record:
        """For a run's encoding."""
        return self._flatten.as_step()


class Flattener:
    """Discrete values become one-hot, and real ones with bounds are scaled to run from −1 to 1."""

    def __init__(self, inner: gym.Space) -> None:
        self._inner = inner
        try:
            flat = spaces.flatten_space(inner) if inner.is_np_flattenable else None
        except NotImplementedError:
            flat = None
        if not isinstance(flat, spaces.Box):
            raise InputError(f"{inner} has no flat form. Use llmguide.wrap with your own encoder.")
        low, high = flat.low.astype(float), flat.high.astype(float)
        scaled = (high > low) & (high - low < _WIDEST_RANGE) & ((low != 0) | (high != 1))
        self.middle, self.half = np.zeros_like(low), np.ones_like(low)
        self.middle[scaled], self.half[scaled] = (
            (high[scaled] + s * low[scaled]) / 2 for s in (1, -1)
        )
        self.space = spaces.Box(self._scale(low), self._scale(high))
        self._offsets: Any = None
        if isinstance(inner, spaces.Discrete | spaces.MultiDiscrete):  # Ten times quicker.
            sizes = np.ravel(inner.n if isinstance(inner, spaces.Discrete) else inner.nvec)
            self._offsets = (np.cumsum(sizes) - sizes).reshape(inner.shape or ()) - inner.start

    def __call__(self, observation: Any) -> np.ndarray:
        if self._offsets is not None:
            flat = np.zeros(len(self.half), np.float32)
            flat[self._offsets + observation] = 1
            return flat
        flat = self._scale(spaces.flatten(self._inner, observation))
        if not np.isfinite(flat).all():
            raise InputError(
                f"The env gave an observation that is NaN or infinite: {observation!r:.200}. Mend "
                "the env, or replace such values with a wrapper."
            )
        return flat

    def as_step(self) -> Record:
        scales = {name: getattr(self, name) for name in ("middle", "half")}
        short = {k: (v if np.ptp(v) else v[0]).tolist() for k, v in scales.items()}
        return flattening_step(self._inner, np.dtype(np.float32)) | short

    def _scale(self, values: Any) -> np.ndarray:
        return ((values - self.middle) / self.half).astype(np.float32)


def flattening_step(space: gym.Space, dtype: np.dtype) -> Record:
    """For a run's encoding: gymnasium's own flat form, with no scaling."""
    sizes = {"space": _described(space), "size": spaces.flatdim(space), "dtype": str(dtype)}
    return {"kind": "flatten", **sizes, "middle": 0.0, "half": 1.0}


def _described(space: gym.Space) -> Record:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        if all(type(key) in (str, int) for key, _ in parts):
            return {"parts": [[key, _described(part)] for key, part in parts]}
    if isinstance(space, spaces.Text):
        return {"letters": "".join(space.character_list), "length": space.max_length}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return {"dtype": "int64", "sizes": sizes.tolist(), "starts": np.ravel(space.start).tolist()}
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return {"dtype": str(space.dtype), "size": spaces.flatdim(space)}
    raise InputError(f"an export cannot read {space!r:.100}. Encode it with a wrapper of your own")
