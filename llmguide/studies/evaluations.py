"""Measures a run on held-out levels as it trains."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.training.evaluation import play_held_out
from llmguide.training.run import Run


def marks(settings: Mapping[str, Any]) -> list[int]:
    """The steps to evaluate at, after 0. With a first one given, they grow by a fixed factor."""
    steps, count = settings["steps"], settings["evaluations"]
    if "first_evaluation" in settings:
        return np.geomspace(steps, settings["first_evaluation"], count)[::-1].round().tolist()
    return [-(-steps * each // count) for each in range(1, count + 1)]


class Evaluations(BaseCallback):
    """Plays the held-out levels before training, and after the update that passes each mark."""

    def __init__(self, run: Run, venv: Any, marks: list[int]) -> None:
        super().__init__()
        self.run, self._venv, self._marks = run, venv, marks
        self.metrics: dict[str, list[float]] = {"step": [], "success": [], "return": []}
        self._passed = -1

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        step = self.model.num_timesteps
        passed = bisect_right(self._marks, step)
        if passed > self._passed:
            self._passed = passed
            for name, value in {"step": step, **play_held_out(self.model, self._venv)}.items():
                self.metrics[name].append(value)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
