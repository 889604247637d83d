"""The compiled env's info dicts, built only when someone reads them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from llmguide.envs.pool import LevelPool
from llmguide.shaping.signals import StepInfo, step_signals


class LazyInfos(Sequence[dict[str, Any]]):
    """`slots` and the final observations are copies, which later steps leave alone."""

    def __init__(
        self,
        slots: np.ndarray,
        finals: dict[int, np.ndarray],
        pool: LevelPool,
        slips: bool,
        started: float,
    ) -> None:
        self._slots, self._finals, self._pool = slots, finals, pool
        self._slips, self._started = slips, started
        self._built: dict[int, dict[str, Any]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._built:
            self._built[index] = self._build(index, self._slots.item(index))
        return self._built[index]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for index, slot in enumerate(self._slots.tolist()):
            if index not in self._built:
                self._built[index] = self._build(index, slot)
            yield self._built[index]

    def _build(self, index: int, slot: tuple[Any, ...]) -> dict[str, Any]:
        _, reward, shaping, potential, leg, level, action, length, terminated, truncated = slot
        subgoal = self._pool.phrases[level][leg] if leg >= 0 else None
        # A grid level pays on its last step only, so the reward is the return so far.
        own = step_signals(reward, reward, reward > 0, shaping, potential, subgoal)
        info = {"llmguide": own, "TimeLimit.truncated": bool(truncated and not terminated)}
        if self._slips:
            info["executed_action"] = action
        if not (terminated or truncated):
            return info
        episode = {"r": reward, "l": length, "t": round(time.time() - self._started, 6)}
        return StepInfo(info, episode=episode, terminal_observation=self._finals[index])
