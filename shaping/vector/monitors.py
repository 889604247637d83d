"""Keeps the returns that gymnasium's vector `RecordEpisodeStatistics` logs the task's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers.vector import RecordEpisodeStatistics


class InfosLoggingTaskReturns(dict[str, Any]):
    """A step's `infos`, in which the returns that a monitor outside logs become the task's own.

    gymnasium's monitor also queues its own sums. So the shaping is taken off those before it adds
    the rewards, and the rounding that this leaves is removed when it logs them.
    """

    _monitors: Sequence[RecordEpisodeStatistics] = ()
    _ended: Mapping[int, float] = {}

    def watch(
        self, outside: Sequence[VectorWrapper], steps: Mapping[int, Mapping[str, Any]], ended: Any
    ) -> None:
        """`steps` has the `info["llmguide"]` of each env that took one, and `ended` is a mask."""
        self._monitors = [each for each in outside if isinstance(each, RecordEpisodeStatistics)]
        self._ended = {n: own["task_return"] for n, own in steps.items() if ended[n]}
        for monitor in self._monitors:
            for number, own in steps.items():
                monitor.episode_returns[number] -= own["reward"] - own["task_reward"]

    def __setitem__(self, key: str, value: object) -> None:
        if self._ended and isinstance(value, dict) and {"r", "l"} <= value.keys():
            value = {**value, "r": np.array(value["r"], float)}
            for returns in (value["r"], *(each.episode_returns for each in self._monitors)):
                returns[[*self._ended]] = [*self._ended.values()]
        super().__setitem__(key, value)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        """A copy must not take the monitors, and so the envs, along."""
        return dict, (dict(self),)


def for_monitors(options: dict[str, Any], layers: Sequence[VectorWrapper]) -> dict[str, Any]:
    """A reset's `options`, with a `reset_mask` that the monitors among `layers` get to see.

    gymnasium's vector envs pop it first. A monitor would then start every env's return again.
    """
    for monitor in layers:
        if isinstance(monitor, RecordEpisodeStatistics):
            # It clears these in place, and they are the last step's infos["_episode"] too.
            monitor.prev_dones = monitor.prev_dones.copy()
    return _KeepsResetMask(options)


class _KeepsResetMask(dict[str, Any]):
    def pop(self, key: str, *default: Any) -> Any:
        return self[key] if key == "reset_mask" and key in self else super().pop(key, *default)
