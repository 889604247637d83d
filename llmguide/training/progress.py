"""A progress bar on stderr."""

from __future__ import annotations

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.training.episodes import WINDOW, Episodes


def progress_display(shown: bool) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        disable=not shown,
    )


class ProgressBar(BaseCallback):
    def __init__(self, display: Progress, label: str, steps: int, episodes: Episodes) -> None:
        super().__init__()
        self._display, self._episodes, self._steps = display, episodes, steps
        self._task = display.add_task(label, total=steps, note="", start=False)

    def _on_training_start(self) -> None:
        self._display.start_task(self._task)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        recent = self._episodes.returns[-WINDOW:]
        note = f"task return {sum(recent) / len(recent):.2f}" if recent else ""
        self._display.update(self._task, completed=min(self.num_timesteps, self._steps), note=note)
