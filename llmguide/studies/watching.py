"""Shows a study's runs as they train: in the terminal, TensorBoard and Weights & Biases."""

from __future__ import annotations

import math
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Never

from tqdm import tqdm

from llmguide.studies.boards import log_folder
from llmguide.studies.tasks import Progress, Remark, Scalars, Task
from llmguide.training.boards import Board
from llmguide.training.progress import progress_bar

MOST_BARS = 16
FIRST_LINE, BETWEEN_LINES = 5.0, 30.0
"""In seconds, where no bar can be drawn, as in a log file."""


def remark(text: str, shown: bool) -> None:
    """On stderr where progress is `shown`, and else as a warning."""
    if shown:
        tqdm.write(text, sys.stderr)
    else:
        warnings.warn(text, stacklevel=2)


class Watch:
    """The time left is from the steps left, at the pace so far.

    Args:
        label: Of the whole, such as "Runs".
        steps: All that are to be taken, by the runs that `expect` will be told of.
        shown: Whether to write to stderr.
        runs: How many there will be, if that is known.
    """

    def __init__(self, label: str, steps: int, shown: bool, runs: int = 0) -> None:
        self._label, self._shown, self._runs = label, shown, runs
        self._whole = progress_bar(label, steps, "steps", shown and bool(steps))
        self._whole.smoothing = 0
        self._left, self._taken, self._done, self._failed = steps, 0, 0, 0
        self._tasks: dict[str, Task] = {}
        self._steps: dict[str, int] = {}
        self._bars: dict[str, tqdm[Never]] = {}
        self._boards: dict[str, Board] = {}
        self._logs: tuple[Path, bool, str | None] | None = None
        self._began = self._next_line = math.inf

    def log_to(self, folder: Path, tensorboard: bool, wandb: str | None) -> None:
        self._logs = folder, tensorboard, wandb

    def expect(self, tasks: Sequence[Task]) -> None:
        self._tasks |= {task.key: task for task in tasks}

    def skip(self, steps: int) -> None:
        """So many will not be taken after all."""
        self._left -= steps
        self._whole.total = self._taken + self._left

    def hear(self, message: Progress | Scalars | Remark) -> None:
        task = self._tasks[message.key]
        if isinstance(message, Remark):
            remark(f"{_name(task)}: {message.text}", self._shown)
        elif isinstance(message, Scalars):
            self._boards[task.key](message.step, message.values)
        else:
            self._advance(task, message.step, message.note)

    def finish(self, key: str, failed: bool) -> None:
        left = self._tasks[key].settings["steps"] - self._steps.pop(key, 0)
        (self.skip if failed else self._count)(left)
        self._done, self._failed = self._done + 1, self._failed + failed
        for opened in (self._bars, self._boards):
            if key in opened:
                opened.pop(key).close()
        self._show()

    def close(self) -> None:
        for each in (*self._bars.values(), *self._boards.values(), self._whole):
            each.close()  # type: ignore[attr-defined]

    def _advance(self, task: Task, step: int, note: str) -> None:
        key, step = task.key, min(step, task.settings["steps"])
        if key not in self._steps:
            self._begin(task, step)
        self._count(step - self._steps[key])
        self._steps[key] = step
        if key in self._bars:
            self._bars[key].set_postfix_str(note, refresh=False)
            self._bars[key].update(step - self._bars[key].n)
        self._show()

    def _begin(self, task: Task, step: int) -> None:
        if self._began == math.inf:  # The workers' start says nothing of the pace.
            self._began = time.monotonic()
            self._next_line = self._began + FIRST_LINE
        self._steps[task.key] = step
        self.skip(step)
        if not self._whole.disable and sys.stderr.isatty() and len(self._bars) < MOST_BARS:
            bar = progress_bar(_name(task)[-45:], task.settings["steps"], "steps", done=step)
            self._bars[task.key], bar.leave = bar, False
        if self._logs and task.logs:
            folder, tensorboard, wandb = self._logs
            self._boards[task.key] = board = Board(step)
            if tensorboard:
                board.with_tensorboard(log_folder(folder / "tensorboard", *task.place))
            if wandb:
                config = {**task.settings, "arm": task.place[2]}
                board.with_wandb(wandb, folder, ", ".join(task.place[:3]), config)

    def _count(self, steps: int) -> None:
        self._taken, self._left = self._taken + steps, self._left - steps
        self._whole.update(steps)

    def _show(self) -> None:
        status = f"runs done: {self._done:,}" + f" of {self._runs:,}" * bool(self._runs)
        status += f", failed: {self._failed:,}" * bool(self._failed)
        self._whole.set_postfix_str(status, refresh=False)
        now = time.monotonic()
        if self._shown and self._whole.disable and now >= self._next_line and self._taken > 0:
            self._next_line = now + BETWEEN_LINES
            left = tqdm.format_interval((now - self._began) * self._left / self._taken)
            tasks = ((self._tasks[key], step) for key, step in self._steps.items())
            runs = [f"  {_name(task)}: {step / task.settings['steps']:.0%}" for task, step in tasks]
            lines = [f"{self._label}, {status}. Time left: about {left}.", *runs[:MOST_BARS]]
            print("\n".join(lines), file=sys.stderr)


def _name(task: Task) -> str:
    return "{}, {}, {}, seed {}".format(*task.place)
