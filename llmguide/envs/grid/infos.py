"""The compiled grid env's info dicts."""

from __future__ import annotations

import time
from typing import Any, ClassVar

import numpy as np

from llmguide.abstractions.grid.goals import FROM_MISSION
from llmguide.envs.arrays import LazyInfos
from llmguide.envs.grid.pool import LevelPool
from llmguide.shaping.signals import InfoLoggingTaskReturn, step_signals
from llmguide.success import Outcome

_OUTCOMES = (Outcome(False, FROM_MISSION), Outcome(True, FROM_MISSION))


class GridInfos(LazyInfos):
    fields: ClassVar = {
        "task_reward": "task_reward",
        "task_return": "task_reward",
        "potential": "potential",
    }

    def __init__(self, slots: np.ndarray, pool: LevelPool, slips: bool, started: float) -> None:
        super().__init__(slots)
        self._pool, self._slips, self._started = pool, slips, started

    def _build(self, index: int, slot: tuple[Any, ...]) -> dict[str, Any]:
        _, reward, shaping, potential, current, level, action, length, terminated, truncated = slot
        subgoal = self._pool.phrases[level][current] if current >= 0 else None
        # The compiled level pays for a success alone, so the reward is the return so far too.
        outcome = _OUTCOMES[reward > 0]
        own = step_signals(reward, reward, reward + shaping, outcome, shaping, potential, subgoal)
        info = {"llmguide": own, "TimeLimit.truncated": bool(truncated and not terminated)}
        if self._slips:
            info["executed_action"] = action
        if not (terminated or truncated):
            return info
        episode = {"r": reward, "l": length, "t": round(time.time() - self._started, 6)}
        return InfoLoggingTaskReturn(info, episode=episode, terminal_observation=self.finals[index])
