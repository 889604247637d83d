"""Turns observations into a network's inputs as SB3 does: discrete values become one-hot."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from llmguide.core import InputError


class Inputs:
    def __init__(self, space: spaces.Space) -> None:
        sizes = getattr(space, "nvec", getattr(space, "n", ()))
        self._sizes = np.ravel(sizes).astype(np.int64)
        self._offsets, self._space = np.cumsum(self._sizes) - self._sizes, space

    def of(self, obs: np.ndarray) -> np.ndarray:
        if not self._sizes.size:
            return obs
        values = obs.reshape(len(obs), -1)
        if ((values < 0) | (values >= self._sizes)).any():
            raise InputError(f"The env gave an observation outside {self._space}: {obs!r:.200}.")
        rows = np.zeros((len(obs), self._sizes.sum()), np.float32)
        rows[np.arange(len(obs))[:, None], self._offsets + values] = 1
        return rows

    def back(self, rows: np.ndarray) -> np.ndarray:
        if not self._sizes.size:
            return rows
        return rows.nonzero()[1].reshape(len(rows), self._sizes.size) - self._offsets
