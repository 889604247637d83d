"""The steps of an encoding that any family can have, in NumPy alone.

Each is built from its record, is told of each `reset`, and is called on each observation.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.core import Record


class Step:
    def __init__(self, record: Record) -> None:
        self.record = record

    def reset(self, env: Any) -> None:
        pass


class Flatten(Step):
    """gymnasium's flat form of an observation, less `middle`, and divided by `half`."""

    def __init__(self, record: Record) -> None:
        self._space, self._size, self._dtype = record["space"], record["size"], record["dtype"]
        self._middle, self._half = np.array(record["middle"]), np.array(record["half"])
        self._scales = bool(self._middle.any() or (self._half != 1).any())

    def __call__(self, obs: Any) -> np.ndarray:
        flat = np.zeros(self._size)
        _write(self._space, obs, flat, 0)
        return ((flat - self._middle) / self._half if self._scales else flat).astype(self._dtype)


def _write(space: Record, obs: Any, flat: np.ndarray, at: int) -> int:
    """Gives where the next part starts."""
    if "parts" in space:
        for key, part in space["parts"]:
            at = _write(part, obs[key], flat, at)
        return at
    if "letters" in space:
        codes = [space["letters"].index(letter) for letter in obs]
        blanks = [len(space["letters"])] * (space["length"] - len(codes))
        flat[at : at + space["length"]] = codes + blanks
        return at + space["length"]
    values = np.asarray(obs, space["dtype"]).ravel()
    if "sizes" in space:
        for value, start, size in zip(
            values.tolist(), space["starts"], space["sizes"], strict=True
        ):
            if not start <= value < start + size:
                raise ValueError(f"{value} is out of range")
            flat[at + value - start], at = 1, at + size
        return at
    if len(values) != space["size"]:
        raise ValueError(f"a part has {len(values)} numbers, not {space['size']}")
    flat[at : at + len(values)] = values
    return at + len(values)


class Normalise(Step):
    """By the statistics that training ended with. With a `key`, for that part of a Dict."""

    def __init__(self, record: Record) -> None:
        self._mean, self._std = np.array(record["mean"]), np.array(record["std"])
        self._key, self._limit = record.get("key"), record.get("limit")

    def __call__(self, obs: Any) -> Any:
        values = np.asarray(obs if self._key is None else obs[self._key])
        if values.shape != self._mean.shape:
            raise ValueError(f"its shape is {values.shape}")
        values = ((values - self._mean) / self._std).astype(np.float32)
        values = values.clip(-self._limit, self._limit) if self._limit else values
        return values if self._key is None else {**obs, self._key: values}


class Clip(Step):
    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return np.clip(obs, self.record["low"], self.record["high"])


class Stack(Step):
    """The last `count` observations. Before the first come zeros, or else copies of it."""

    _frames: tuple[np.ndarray, ...] = ()

    def reset(self, env: Any) -> None:
        self._frames = ()

    def __call__(self, obs: Any) -> np.ndarray:
        new = np.array(obs)
        padding = np.zeros_like(new) if self.record["zeros"] else new
        self._frames = (*(self._frames or (padding,) * self.record["count"])[1:], new)
        return np.stack(self._frames)
