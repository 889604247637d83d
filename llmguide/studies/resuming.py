"""Finds the checkpoint that each run can go on from: its own, or that of a shorter one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from llmguide.core import InputError
from llmguide.studies.keys import key_of
from llmguide.studies.store import Store
from llmguide.studies.tasks import Task
from llmguide.training.checkpoints import read_header
from llmguide.training.saved import LaterFormatError
from llmguide.training.spec import RunSpec
from llmguide.user_code import CodeNow


class Starts:
    """`task` gives a run its `starts_from`, and the rest says what it has found."""

    def __init__(self, store: Store, code: CodeNow, metric: str) -> None:
        self._store, self._code, self._metric = store, code, metric
        self._schedules = sorted(store.schedules(), key=lambda each: -each["steps"])
        self._resumed = self._continued = 0
        self._afresh = Counter[tuple[str, str]]()
        self.steps_done = 0

    def task(self, task: Task, spec: RunSpec) -> Task:
        if self._usable(task, task.key):
            self._resumed += 1
            return replace(task, starts_from=task.key)
        reasons = []
        for schedule in (
            each for each in self._schedules if each["steps"] < task.settings["steps"]
        ):
            steps, key = schedule["steps"], key_of(task.settings | schedule, task.algorithm)
            name, finished = self._store.name_for(key, self._metric, self._code)
            reason = task.algorithm.why_not_continued(spec.model_copy(update={"steps": steps}))
            if not reason and self._usable(task, name):
                self._continued += 1
                return replace(task, starts_from=name)
            if finished or self._store.checkpoint(name).exists():
                reasons.append(reason or "the shorter run kept no checkpoint")
        for reason in reasons[:1]:
            self._note_afresh(task, f"Steps were raised, but {reason}.")
        return task

    def _usable(self, task: Task, name: str) -> bool:
        if not (path := self._store.checkpoint(name)).exists():
            return False
        try:
            header = read_header(path)
        except LaterFormatError:
            raise
        except InputError:
            self._note_afresh(task, "The checkpoint is damaged.")
            return False
        if file := self._code.changed(header["owner"]):
            self._note_afresh(task, f"{file} has changed since the checkpoint.")
            return False
        self.steps_done += header["step"]
        return True

    def _note_afresh(self, task: Task, reason: str) -> None:
        self._afresh[f"{task.place[2]}, {task.place[1]}", reason] += 1

    @property
    def going_on(self) -> Sequence[str]:
        counts = {"their checkpoints": self._resumed, "shorter runs": self._continued}
        return [f"Runs that go on from {what}: {n:,}." for what, n in counts.items() if n]

    @property
    def afresh(self) -> Sequence[str]:
        return [
            f"Runs of {arm} that start afresh: {count:,}. {reason}"
            for (arm, reason), count in self._afresh.items()
        ]
