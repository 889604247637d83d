"""Runs what a study lacks, and reports on it."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack, closing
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
from llmguide.studies.boards import check_tensorboard
from llmguide.studies.estimate import estimate
from llmguide.studies.exits import exiting
from llmguide.studies.jobs import Job, Task, execute, uses_model
from llmguide.studies.keys import key_of
from llmguide.studies.report import report
from llmguide.studies.spec import Cell, Source, Study, load
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar
from llmguide.user_code import CodeNow, own_imports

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

    Finished runs with the same settings and code are reused, and failed ones are tried again.

    Args:
        spec: A TOML file, or a dict with the same keys.
        out: The folder for the runs and the report.
        workers: Local processes for runs on the CPU. Left out, one for each core.
        ray: The address of a Ray cluster to run on, or "auto".
        replay: The folder of the same study, whose transcripts stand in for the models.
        tensorboard: Also write TensorBoard logs.
        progress: Print the estimate, and show a progress bar, on stderr.
    """
    store = Store(Path(out).expanduser())
    count = loky.cpu_count() if workers is None else whole("workers", workers, 1, 1024)
    if tensorboard:
        check_tensorboard()
    with own_imports(), ExitStack() as stack:
        loaded = _loaded(spec, store, replay)
        stack.enter_context(store.held())
        store.check()  # Another command may have begun here meanwhile.
        tasks, to_do = _tasks(loaded, store)
        batches = _batches(to_do, loaded.runs_per_gpu, count, ray)
        _write_index(loaded, tasks, store)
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
    with own_imports():
        loaded = _loaded(spec, store, replay)
        tasks, to_do = _tasks(loaded, store)
        exits = {f"{run['env']} cannot be run. {run['error']}": 0 for run in loaded.lost}
        return "\n".join([estimate(to_do, len(tasks)), *exits])


def _place(cell: Cell) -> Record:
    return {"arm": cell.arm, **{key: cell.settings[key] for key in ("env", "algo", "seed")}}


def _loaded(spec: Source, store: Store, replay: Folder | None) -> Study:
    loaded = load(spec, exiting)
    store.check()
    if replay is None:
        return loaded
    return replace(loaded, cells=_replaying(loaded.cells, Store(Path(replay).expanduser())))


def _tasks(loaded: Study, store: Store) -> tuple[list[Task], list[Task]]:
    """All, and those to do. These go seed by seed, so that a stopped study has all its arms."""
    tasks, to_do, code = [], {}, CodeNow(Path(loaded.folder), list(sys.path))
    for cell in loaded.cells:
        name, finished = store.name_for(_key(cell), loaded.view["metric"], code)
        task = Task(name, cell.algorithm, cell.settings, cell.replies, loaded.folder, cell.modules)
        tasks.append(task)
        if not finished:
            to_do[name] = task
    return tasks, sorted(to_do.values(), key=lambda t: (t.settings["seed"], sorted(t.modules)))


def _write_index(loaded: Study, tasks: list[Task], store: Store) -> None:
    runs = [{**_place(c), "key": t.key} for c, t in zip(loaded.cells, tasks, strict=True)]
    for place in map(dict, loaded.lost):
        error, key = place.pop("error"), digest(place["env"])[:20]
        if key != runs[-1]["key"]:
            store.save(key, {"error": error})
        runs.append({**place, "key": key})
    store.write_index(loaded.view, runs, loaded.folder)


def _key(cell: Cell) -> str:
    return key_of(cell.settings, cell.algorithm)


def _replaying(cells: list[Cell], source: Store) -> list[Cell]:
    """Each gets the transcript of the run in `source` that has its settings, or else its place."""
    places = {_place_key(run): run["key"] for run in source.index()["runs"]}
    replaying = []
    for cell in cells:
        if uses_model(settings := cell.settings) and not cell.replies:
            name = places.get(_place_key(_place(cell)), key := _key(cell))
            if not name.startswith(key) and source.transcript(key).exists():
                name = key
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


def _batches(
    tasks: list[Task], runs_per_gpu: int, workers: int, ray: str | None
) -> list[Finished[Task]]:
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
            cpu_jobs.append([replace(task, on_cpu=True)])
    gpu_jobs = [
        group[first : first + runs_per_gpu]
        for group in alike.values()
        for first in range(0, len(group), runs_per_gpu)
    ]
    if ray:
        return [
            on_ray(execute, jobs, ray, jobs is gpu_jobs) for jobs in (cpu_jobs, gpu_jobs) if jobs
        ]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count() if gpu_jobs else 0
    gpus = visible.split(",") if visible else map(str, range(count))
    return [
        on_pool(execute, cpu_jobs, [{"CUDA_VISIBLE_DEVICES": ""}] * workers),
        on_pool(execute, gpu_jobs, [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus]),
    ]
