"""What a run logs of its guidance, and how its logs leave the learner."""

from __future__ import annotations

from collections import deque
from numbers import Real
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter

from llmguide.core import PlanProgress, Record
from llmguide.training.episodes import WINDOW
from llmguide.training.paying import signal
from llmguide.training.run import Sink

MOST_SUBGOALS, MOST_POINTS = 20, 500


def progress_of(venv: Any, env: int, last_info: Record) -> PlanProgress | None:
    """Of the episode that has just ended there. A success has done its whole plan."""
    found = venv.env_method("last_progress", indices=env)[0]
    won = found and last_info["llmguide"]["success"]
    return found._replace(done=len(found.subgoals)) if won else found


class GuidanceScalars(BaseCallback):
    """Records Φ, the size of the shaping and of the task's reward, and the sub-goals reached.

    It must come before any callback that adds to the rewards.
    """

    def __init__(self) -> None:
        super().__init__()
        self._steps: list[tuple[np.ndarray, ...]] = []
        self._episodes: deque[tuple[int, int]] = deque(maxlen=WINDOW)

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        task = signal(infos, "task_reward")
        self._steps.append((signal(infos, "potential"), self.locals["rewards"] - task, task))
        for env in self.locals["dones"].nonzero()[0].tolist():
            if found := progress_of(self.training_env, env, infos[env]):
                self._episodes.append((len(found.subgoals), found.done))
        return True

    def _on_rollout_end(self) -> None:
        potential, shaping, task = np.array(self._steps).transpose(1, 0, 2)
        self._steps, record = [], self.logger.record
        record("guidance/potential", potential.mean())
        record("guidance/shaping_reward", shaping.mean())
        record("guidance/task_reward", task.mean())
        if total := np.abs(shaping).sum() + np.abs(task).sum():
            record("guidance/shaping_share", np.abs(shaping).sum() / total)
        if self._episodes:
            lengths, done = np.array(self._episodes).T
            for place in range(1, min(lengths.max(), MOST_SUBGOALS) + 1):
                record(f"subgoals/reached_{place}", (done[lengths >= place] >= place).mean())


class Forwarding(BaseCallback, KVWriter):
    """Hands the latest of each scalar in the model's logger to `sink`, `MOST_POINTS` times."""

    def __init__(self, sink: Sink, steps: int) -> None:
        super().__init__()
        self._sink, self._gap, self._sent = sink, steps // MOST_POINTS, 0
        self._latest: dict[str, float] = {}

    def write(self, key_values: Record, key_excluded: Record, step: int = 0) -> None:
        for name, value in key_values.items():
            if isinstance(value, Real) and "tensorboard" not in (key_excluded[name] or ()):
                self._latest[name] = float(value)

    def close(self) -> None:
        """It has nothing open."""

    def _on_training_start(self) -> None:
        self._sent = self.model.num_timesteps
        self.logger.output_formats.append(self)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps > self._sent + self._gap:
            self._send()

    def _on_training_end(self) -> None:
        if self.model.num_timesteps > self._sent:
            self._send()
        self.logger.output_formats.remove(self)

    def _send(self) -> None:
        model: Any = self.model
        logger = self.logger
        if logger.output_formats == [self] and hasattr(model, "dump_logs"):
            model.dump_logs()  # A2C does so seldom. It would also print, with `verbose`.
        self.write(logger.name_to_value, logger.name_to_excluded)
        self._sent = model.num_timesteps
        self._sink(self._sent, {"train/discount": model.gamma, **self._latest})
        self._latest = {}
