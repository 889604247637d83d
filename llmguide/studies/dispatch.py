"""Hands runs to workers, and keeps what comes back."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, cast

import loky

from llmguide.arguments import whole
from llmguide.core import Record
from llmguide.models.records import digest
from llmguide.outputs import explained
from llmguide.studies.cluster import Cluster
from llmguide.studies.pool import RETRIES, Pool
from llmguide.studies.processes import ON_CPU
from llmguide.studies.store import Store
from llmguide.studies.tasks import Checkpoint, Job, Recorded, Result, Task
from llmguide.studies.watching import Watch
from llmguide.studies.workers import Ended, Workers

Jobs = dict[bool, list[Job]]
"""By whether they need a GPU."""


class Dispatcher(ExitStack):
    """Its workers start when they are first needed, and stay until it is closed."""

    def __init__(self, store: Store, workers: int | None, ray: str | None) -> None:
        super().__init__()
        self._store, self._ray = store, ray
        self._count = loky.cpu_count() if workers is None else whole("workers", workers, 1, 1024)
        self._workers: dict[bool, Workers] = {}
        self._waiting = {gpu: deque[Job]() for gpu in (False, True)}
        self._deaths = Counter[str]()
        self._starts: dict[str, str | None] = {}
        """For each run that has no result yet, the name of its latest checkpoint."""

    def jobs(self, tasks: Sequence[Task], runs_per_gpu: int) -> Jobs:
        """It raises `InputError` for a device that is not there."""
        from llmguide.training.fast import pick_device

        cpu_jobs: list[Job] = []
        alike: dict[str, Job] = {}
        for task in tasks:
            device, network = task.settings["device"], task.algorithm.network(task.settings)
            wanted = device if self._ray else pick_device(device, network or "mlp").type
            if wanted == "cuda" and network:
                seed = None if task.algorithm.trains_together else task.settings["seed"]
                planner = {k: v for k, v in task.settings["planner"].items() if k != "replies"}
                shape = digest({**task.settings, "seed": seed, "planner": planner})
                alike.setdefault(shape, []).append(task)
            else:
                cpu_jobs.append([replace(task, on_cpu=True)])
        gpu_jobs = [
            group[first : first + runs_per_gpu]
            for group in alike.values()
            for first in range(0, len(group), runs_per_gpu)
        ]
        return {False: cpu_jobs, True: gpu_jobs}

    def carry_out(
        self, jobs: Jobs, watch: Watch, then: Callable[[str], Jobs] = lambda key: {}
    ) -> None:
        """Each run then has a result in the store, or an error.

        `then` is told of each that has, and gives any jobs that follow from that.
        """
        from llmguide.studies.jobs import execute  # It imports torch, so not before `warm_up`.

        self._then = then
        self._add(jobs, watch)
        while due := [gpu for gpu, waiting in self._waiting.items() if waiting]:
            waiting = self._waiting[due[0]]
            with closing(self._workers_for(due[0]).run(execute, waiting, self._packed)) as messages:
                for job, message in messages:
                    if not isinstance(message, Ended):
                        self._take(message, watch)
                    elif message.lost:
                        waiting.extend([task] for task in self._to_retry(job, message.lost, watch))
                    else:
                        for task, result in zip(job, message.returned, strict=True):
                            self._finish(task.key, result, watch)

    def _add(self, jobs: Jobs, watch: Watch) -> None:
        for gpu, listed in jobs.items():
            watch.expect(tasks := [task for job in listed for task in job])
            self._starts |= {task.key: task.starts_from for task in tasks}
            self._waiting[gpu].extend(listed)

    def _to_retry(self, job: Job, lost: str, watch: Watch) -> Job:
        for task in job:
            self._deaths[task.key] += len(job) == 1  # In a batch, another may be to blame.
            if self._deaths[task.key] > RETRIES:
                self._finish(task.key, {"error": lost}, watch)
        return [task for task in job if task.key in self._starts]

    def _take(self, message: Any, watch: Watch) -> None:
        if isinstance(message, Checkpoint):
            self._store.save_checkpoint(*message)
            self._starts[message.key] = message.key
        elif isinstance(message, Recorded):
            self._store.save_recording(*message)
        elif isinstance(message, Result):
            self._finish(*message, watch)
        else:
            watch.hear(message)

    def _finish(self, key: str, result: Record | None, watch: Watch) -> None:
        if result is not None and key in self._starts:
            self._store.save(key, result)
            del self._starts[key]
            watch.finish(key, "error" in result)
            self._add(self._then(key), watch)

    def _packed(self, job: Job) -> Job:
        packed = []
        for task in job:
            if name := self._starts[task.key]:
                with explained(path := self._store.checkpoint(name)):
                    task = replace(task, checkpoint=path.read_bytes())
            if not self._ray:
                task = replace(task, model_folder=self._store.model(task.key).absolute())
            own = ":" in task.algorithm.name
            packed.append(replace(task, algorithm=cast(Any, None)) if own else task)
        return packed

    def _workers_for(self, gpu: bool) -> Workers:
        if gpu not in self._workers:
            made: Workers = Cluster(self._ray, gpu) if self._ray else Pool(self._environments(gpu))
            self._workers[gpu] = self.enter_context(closing(made))
        return self._workers[gpu]

    def _environments(self, gpu: bool) -> list[dict[str, str]]:
        if not gpu:
            return [ON_CPU] * self._count
        import torch

        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else map(str, range(torch.cuda.device_count()))
        return [{"CUDA_VISIBLE_DEVICES": each} for each in gpus]
