"""Runs what a study lacks, and reports on it."""

from __future__ import annotations

import os
import sys
from contextlib import closing
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import loky
import torch

from llmguide.arguments import whole
from llmguide.core import InputError, Record
from llmguide.models.records import digest
from llmguide.models.transcript import transcript_text
from llmguide.studies.backends import Finished, on_pool, on_ray
from llmguide.studies.estimate import estimate
from llmguide.studies.jobs import Job, Task, uses_model
from llmguide.studies.keys import key_of
from llmguide.studies.report import check_tensorboard, report
from llmguide.studies.spec import Cell, Source, Study, load
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar

Folder = str | os.PathLike[str]
_place_key = itemgetter("arm", "env", "algo", "seed")


def study(
    spec: Source,
    out: Folder,
    *,
    workers: int | None = None,
    ray: str | None = None,
    replay: Folder | None = None,
    tensorboard: bool = False,
    progress: bool = False,
) -> Summary:
    """Run envs × algorithms × arms × seeds, keep each run in `out`, and write the report there.

    Finished runs with the same settings are reused, and failed ones are tried again.

    Args:
        spec: A TOML file, or a dict with the same keys.
        out: The folder for the runs and the report.
        workers: Local processes for runs on the CPU. Left out, one for each core.
        ray: The address of a Ray cluster to run on, or "auto".
        replay: The folder of the same study, whose transcripts stand in for the models.
        tensorboard: Also write TensorBoard logs.
        progress: Print the estimate, and show a progress bar, on stderr.
    """
    loaded, store = load(spec), Store(Path(out).expanduser())
    count = loky.cpu_count() if workers is None else whole("workers", workers, 1, 1024)
    tasks = _tasks(loaded, store, replay)
    if tensorboard:
        check_tensorboard()
    with store.held():
        store.check_method()  # Another command may have begun here meanwhile.
        to_do = _unfinished(tasks, store)
        batches = _batches(to_do, loaded.runs_per_gpu, count, ray)
        index = [
            {**_place(cell), "key": t.key} for cell, t in zip(loaded.cells, tasks, strict=True)
        ]
        store.write_index(loaded.view, index)
        if progress:
            print(estimate(to_do, len(tasks)), file=sys.stderr)
        with progress_bar("Runs", len(to_do), "runs", progress and bool(to_do)) as bar:
            failed = 0
            for batch in batches:
                with closing(batch):
                    for job, results in batch:
                        for task, result in zip(job, results, strict=True):
                            store.save(task.key, result)
                            failed += "error" in result
                            bar.set_postfix_str(f"{failed} failed" * bool(failed), refresh=False)
                            bar.update()
        return report(store.folder, tensorboard=tensorboard)


def forecast(spec: Source, out: Folder, replay: Folder | None = None) -> str:
    """Check a study, and say what it would cost. Nothing is written."""
    store = Store(Path(out).expanduser())
    tasks = _tasks(load(spec), store, replay)
    return estimate(_unfinished(tasks, store), len(tasks))


def _place(cell: Cell) -> Record:
    return {"arm": cell.arm, **{key: cell.settings[key] for key in ("env", "algo", "seed")}}


def _tasks(loaded: Study, store: Store, replay: Folder | None) -> list[Task]:
    store.check_method()
    cells = loaded.cells
    if replay is not None:
        cells = _replaying(cells, Store(Path(replay).expanduser()))
    return [
        Task(_key(cell), cell.algorithm, cell.settings, cell.replies, loaded.folder)
        for cell in cells
    ]


def _key(cell: Cell) -> str:
    return key_of(cell.settings, cell.algorithm)


def _replaying(cells: list[Cell], source: Store) -> list[Cell]:
    """Each gets the transcript of the run in `source` that has its settings, or else its place."""
    places = {_place_key(run): run["key"] for run in source.index()["runs"]}
    replaying = []
    for cell in cells:
        if uses_model(settings := cell.settings) and not cell.replies:
            if not source.transcript(name := _key(cell)).exists():
                name = places.get(_place_key(_place(cell)), name)
            if not source.transcript(name).exists():
                raise InputError(
                    f"{source.folder} has no readable transcript for {settings['env']}, arm "
                    f"{cell.arm}, seed {settings['seed']}. Use the study file that made it."
                )
            replies = transcript_text(source.transcript(name))
            planner = {**settings["planner"], "replies": digest(replies)}
            cell = replace(cell, settings={**settings, "planner": planner}, replies=replies)
        replaying.append(cell)
    return replaying


def _unfinished(tasks: list[Task], store: Store) -> list[Task]:
    """Seed by seed, so that a study that is stopped early has all its arms."""
    distinct = {task.key: task for task in tasks if not store.finished(task.key)}
    return sorted(distinct.values(), key=lambda task: task.settings["seed"])


def _batches(tasks: list[Task], runs_per_gpu: int, workers: int, ray: str | None) -> list[Finished]:
    """The work for CPUs, and then for GPUs. Nothing starts until it is iterated."""
    cpu_jobs: list[Job] = []
    alike: dict[str, Job] = {}
    for task in tasks:
        device, network = task.settings["device"], task.algorithm.network(task.settings)
        wanted = device if ray else pick_device(device, network or "mlp").type
        if wanted == "cuda" and network:
            seed = None if task.algorithm.trains_together else task.settings["seed"]
            planner = {k: v for k, v in task.settings["planner"].items() if k != "replies"}
            alike.setdefault(
                digest({**task.settings, "seed": seed, "planner": planner}), []
            ).append(task)
        else:
            cpu_jobs.append([task])
    gpu_jobs = [
        group[first : first + runs_per_gpu]
        for group in alike.values()
        for first in range(0, len(group), runs_per_gpu)
    ]
    if ray:
        return [on_ray(jobs, ray, jobs is gpu_jobs) for jobs in (cpu_jobs, gpu_jobs) if jobs]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else map(str, range(torch.cuda.device_count()))
    return [
        on_pool(cpu_jobs, [{}] * workers),
        on_pool(gpu_jobs, [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus]),
    ]
