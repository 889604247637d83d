"""Carries out runs, in a worker."""

from __future__ import annotations

import os
import platform
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from llmguide import user_code
from llmguide.core import InputError, LLMGuideError, Record
from llmguide.envs.sources import SHIPPED
from llmguide.hardware import cpu_name
from llmguide.inputs import exit_text, look_in
from llmguide.models.scope import run_scope
from llmguide.models.transcript import transcript_text
from llmguide.outputs import writable_folder
from llmguide.studies.explaining import recording_of, stalls_of
from llmguide.studies.options import Schedule
from llmguide.studies.tasks import (
    Checkpoint,
    Job,
    Progress,
    Recorded,
    Remark,
    Result,
    Scalars,
    Task,
    spec_of,
)
from llmguide.studies.workers import Tell
from llmguide.training.algorithm import algorithm_named
from llmguide.training.checkpoints import Checkpoints, resumed
from llmguide.training.curve import Curve
from llmguide.training.episodes import WINDOW
from llmguide.training.run import UNSAVABLE, Run, write_run
from llmguide.training.spec import RunSpec

PROGRESS_SECONDS = 0.5


def execute(job: Job, tell: Tell = lambda message: None) -> list[Record | None]:
    """For each task its result, an "error", or None if it has told its result already.

    It uses one thread, so that a seed repeats anywhere.
    """
    torch.set_num_threads(1)
    start = time.perf_counter()
    try:
        with ExitStack() as stack:
            stack.enter_context(run_scope(job[0].device))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            attempts = []
            for task in job:
                attempts.append(attempt := _Attempt(task, folder / task.key, tell, start))
                stack.callback(attempt.task.algorithm.close, attempt.run)
            runs, curves = zip(*((each.run, each.curve) for each in attempts), strict=True)
            attempts[0].task.algorithm.learn(runs, curves)
            shared = (time.perf_counter() - start) * (1 - 1 / len(job))
            results = [each.result(shared) for each in attempts]
            return list(map(_Attempt.explained, attempts, results))
    except (Exception, SystemExit) as error:
        if len(job) > 1:
            return [result for task in job for result in execute([task], tell)]
        if isinstance(error, SystemExit):
            return [{"error": exit_text(error.code)}]
        kind = "" if isinstance(error, LLMGuideError) else f"{type(error).__name__}: "
        return [{"error": f"{kind}{error}"}]


class _Attempt:
    """A task's run, from its checkpoint if it has one."""

    def __init__(self, task: Task, folder: Path, tell: Tell, start: float) -> None:
        # Another run's module may have registered its env.
        is_users = task.modules or task.settings["env"] not in SHIPPED
        self._watching_since = user_code.watch() if is_users else None
        look_in(task.folder)
        self.task = replace(
            task, algorithm=task.algorithm or algorithm_named(task.settings["algo"])
        )
        self._folder, self._tell, self._transcript = folder, tell, folder.with_suffix(".jsonl")
        self._told_at, self._evaluations_told = 0.0, 0
        self.run, self.curve = self._started(start)
        run, algorithm, key = self.run, self.task.algorithm, task.key
        self._continuable = task.keeps_model and not algorithm.why_not_continued(run.spec)
        checkpoints = Checkpoints(
            *(run, algorithm, lambda packed: tell(Checkpoint(key, packed)), self._code),
            *(task.checkpoint_every, self.curve, self._continuable),
        )
        self._checkpoints, run.pauses = checkpoints, [checkpoints, self._report]
        if task.logs:
            self._evaluations_told, run.sink = len(self.curve.times), self._log
        self._report()

    def _started(self, start: float) -> tuple[Run, Curve]:
        task, schedule = self.task, Schedule.among(self.task.settings)
        first_level = task.settings.get("first_level", 0)
        blank = partial(Curve, schedule.marks(), schedule.eval_episodes, first_level, started=start)
        if task.checkpoint:
            try:
                curve = blank()
                return resumed(task.algorithm, self._spec(), task.checkpoint, curve), curve
            except InputError as error:
                self._tell(Remark(task.key, f"It starts afresh. {error}"))
        return task.algorithm.build(self._spec()), blank()

    def _spec(self) -> RunSpec:
        task, transcript = self.task, self._transcript
        transcript.unlink(missing_ok=True)
        if task.replies:
            transcript.write_text(task.replies, "utf-8")
        spec = spec_of(task.algorithm, task.settings, task.device, transcript, bool(task.replies))
        return spec.model_copy(update={"replies": None if task.replies else transcript})

    def _report(self) -> None:
        if (now := time.perf_counter()) - self._told_at >= PROGRESS_SECONDS:
            recent = self.run.episodes.returns[-WINDOW:]
            note = f"task return {sum(recent) / len(recent):.2f}" if recent else ""
            self._tell(Progress(self.task.key, self.task.algorithm.steps_taken(self.run), note))
            self._told_at = now
        self._log_evaluations()

    def _log(self, step: int, values: dict[str, float]) -> None:
        self._tell(Scalars(self.task.key, step, values))

    def _log_evaluations(self) -> None:
        metrics = self.curve.metrics
        while self.task.logs and (n := self._evaluations_told) < len(self.curve.times):
            values = {f"eval/{name}": each[n] for name, each in metrics.items() if name != "step"}
            self._log(int(metrics["step"][n]), values)
            self._evaluations_told += 1

    def _code(self) -> Record:
        task, since = self.task, self._watching_since
        return {"code": since and user_code.imported(task.modules, task.folder, since)}

    def result(self, others_seconds: float) -> Record:
        """The runs of a batch share their wall time, so `others_seconds` of it are not its own."""
        task, run, device = self.task, self.run, self.run.model.device
        self._log_evaluations()
        unsaved = self._save() if task.keeps_model else "the study had keep_models = false"
        seconds = time.perf_counter() - self.curve.started - others_seconds
        kept = ("planning", "cuda_graphs", "models", "versions", "resumed")
        return {
            **task.algorithm.results(run),
            **{name: value for name, value in run.summary().items() if name in kept},
            **self._code(),
            "policy_invariant": run.settings["policy_invariant"] and not self._own_method,
            "own_method": self._own_method,
            "settings": task.settings,
            "hardware": {
                "cpu": cpu_name(),
                "cores": os.cpu_count(),
                "system": platform.system(),
                "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
            },
            "unsaved": unsaved,
            "replayed": bool(task.replies),
            "metrics": self.curve.metrics,
            "times": self.curve.times,
            "checkpoint_seconds": round(self._checkpoints.seconds, 3),
            # The store takes these three out.
            "transcript": transcript_text(self._transcript) if self._transcript.exists() else "",
            "saved": {file.name: file.read_bytes() for file in self._folder.glob("*")},
            "continuable": self._continuable,
            "seconds": round(seconds, 3),
        }

    def _save(self) -> str:
        """Gives why it could not, since the run's curve is worth keeping all the same."""
        try:
            write_run(self.run, writable_folder(self.task.model_folder or self._folder))
        except UNSAVABLE as error:
            self._tell(Remark(self.task.key, f"Its model cannot be saved: {error}"))
            return f"it could not be saved ({error})"
        return ""

    @property
    def _own_method(self) -> dict[str, str]:
        return self.task.algorithm.own_method(self.run.spec)

    def explained(self, result: Record) -> Record | None:
        """An env that crashes as it draws a picture must not take the result with it."""
        task = self.task
        if task.measures_stalls:
            result["stalls"] = stalls_of(self.run, self.curve.episodes, task.yardstick)
        if not task.records:
            return result
        self._tell(Result(task.key, result))
        if recording := recording_of(self.run, task.yardstick):
            self._tell(Recorded(task.key, *recording))
        return None
