"""Progress bars on stderr."""

from __future__ import annotations

import sys
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from tqdm import tqdm

from llmguide.training.episodes import WINDOW, Episodes


def progress_bar(label: str, total: int, unit: str, wanted: bool = True) -> tqdm[Any]:
    """It is drawn in a terminal or a notebook, and never into a pipe or a file."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    shown = wanted and (in_notebook or sys.stderr.isatty())
    options: Any = {"mininterval": 0.5, "disable": not shown, "ncols": 100 if in_notebook else None}
    return tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=total >= 1000, **options)


class ProgressBar(BaseCallback):
    def __init__(self, label: str, steps: int, episodes: Episodes) -> None:
        super().__init__()
        self._label, self._steps, self._episodes = label, steps, episodes
        self._bar: tqdm[Any] | None = None

    def _on_training_start(self) -> None:
        self._bar = progress_bar(self._label, self._steps, "steps")

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        assert self._bar is not None
        if recent := self._episodes.returns[-WINDOW:]:
            self._bar.set_postfix_str(f"task return {sum(recent) / len(recent):.2f}", refresh=False)
        self._bar.update(min(self.num_timesteps, self._steps) - self._bar.n)

    def _on_training_end(self) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
