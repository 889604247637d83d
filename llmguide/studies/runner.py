"""Runs what a study lacks, and reports on it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import loky
import torch

from llmguide.arguments import whole
from llmguide.core import InputError
from llmguide.models.records import digest
from llmguide.studies.backends import Finished, on_pool, on_ray
from llmguide.studies.estimate import estimate
from llmguide.studies.jobs import Job, Task, is_text_run, uses_model
from llmguide.studies.report import check_tensorboard, report
from llmguide.studies.spec import Source, Study, load
from llmguide.studies.store import Store, key_of
from llmguide.studies.summary import Summary
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar

Folder = str | os.PathLike[str]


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
        workers: Local processes for runs on the CPU. Left out, one for each core.
        ray: The address of a Ray cluster to run on, or "auto".
        replay: The folder of the same study, whose transcripts stand in for the models.
        progress: Print the estimate, and show a progress bar, on stderr.
    """
    loaded, store = load(spec), Store(Path(out).expanduser())
    count = loky.cpu_count() if workers is None else whole("workers", workers, 1, 1024)
    tasks = list(_tasks(loaded, replay))
    if tensorboard:
        check_tensorboard()
    with store.held():
        to_do = _unfinished(tasks, store)
        batches = _batches(to_do, loaded.runs_per_gpu, count, ray)
        index = [
            {
                "arm": cell.arm,
                **{k: cell.settings[k] for k in ("env", "algo", "seed")},
                "key": t.key,
            }
            for cell, t in zip(loaded.cells, tasks, strict=True)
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
    tasks = list(_tasks(load(spec), replay))
    return estimate(_unfinished(tasks, Store(Path(out).expanduser())), len(tasks))


def _tasks(loaded: Study, replay: Folder | None) -> Iterator[Task]:
    for cell in loaded.cells:
        settings, replies = cell.settings, loaded.replies.get(cell.arm, "")
        if replay is not None and uses_model(settings) and not replies:
            path = Store(Path(replay).expanduser()).transcript(key_of(settings))
            try:
                replies = path.read_text("utf-8-sig")
            except (OSError, UnicodeError):
                raise InputError(
                    f"{replay} has no readable transcript for {settings['env']}, arm {cell.arm}, "
                    f"seed {settings['seed']}. Use the study file that it was made with."
                ) from None
            settings = {**settings, "planner": {**settings["planner"], "replies": digest(replies)}}
        yield Task(key_of(settings), settings, replies, loaded.folder)


def _unfinished(tasks: list[Task], store: Store) -> list[Task]:
    """Seed by seed, so that a study that is stopped early has all its arms."""
    distinct = {task.key: task for task in tasks if not store.finished(task.key)}
    return sorted(distinct.values(), key=lambda task: task.settings["seed"])


def _batches(tasks: list[Task], runs_per_gpu: int, workers: int, ray: str | None) -> list[Finished]:
    """The work for CPUs, and then for GPUs. Nothing starts until it is iterated."""
    cpu_jobs: list[Job] = []
    alike: dict[str, Job] = {}
    for task in tasks:
        device, options = task.settings["device"], task.settings["options"]
        policy = options.get("policy") or ("cnn" if options["mode"] == "tokens" else "mlp")
        wanted = device if ray else pick_device(device, policy).type
        if wanted == "cuda" and task.settings["algo"] != "q":
            # Text learners do not train in batches, so each is a job.
            seed = task.settings["seed"] * is_text_run(task.settings)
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
