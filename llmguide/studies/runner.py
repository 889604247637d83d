"""Runs what a study lacks, and reports on it."""

from __future__ import annotations

import os
import sys
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from llmguide.core import InputError
from llmguide.models.records import digest
from llmguide.models.transcript import transcript_text
from llmguide.studies.cells import Cell, Study
from llmguide.studies.dispatch import Dispatcher
from llmguide.studies.estimate import disk_estimate, estimate
from llmguide.studies.exits import exiting
from llmguide.studies.keys import key_of
from llmguide.studies.processes import warm_up
from llmguide.studies.report import report
from llmguide.studies.resuming import Starts
from llmguide.studies.spec import Source, load
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from llmguide.studies.tasks import Task, uses_model
from llmguide.studies.watching import Watch, remark
from llmguide.training.boards import check_boards
from llmguide.user_code import CodeNow, own_imports

Folder = str | os.PathLike[str]
MEASURED_SEEDS = 10
"""Of each arm, so many seeds have their stalls measured. The first is recorded too."""
_PLACE = ("env", "algo", "arm", "seed")


def study(
    spec: Source,
    out: Folder,
    *,
    workers: int | None = None,
    ray: str | None = None,
    replay: Folder | None = None,
    tensorboard: bool = False,
    wandb: str | None = None,
    progress: bool = False,
) -> Summary:
    """Run envs × algorithms × arms × seeds, keep each run in `out`, and write the report there.

    Finished runs with the same settings and code are reused, and failed ones are tried again.
    One that was cut off goes on from its last checkpoint.

    Args:
        spec: A TOML file, or a dict with the same keys.
        out: The folder for the runs and the report.
        workers: Local processes for runs on the CPU. Left out, one for each core.
        ray: The address of a Ray cluster to run on, or "auto".
        replay: The folder of the same study, whose transcripts stand in for the models.
        tensorboard: Write TensorBoard logs into `out`, while the runs train.
        wandb: The Weights & Biases project to send the same scalars to.
        progress: Print the estimate, and show each run's progress and the time left, on stderr.
    """
    store = Store(Path(out).expanduser())
    dispatcher = Dispatcher(store, workers, ray)
    check_boards(tensorboard, wandb)
    if not ray:
        warm_up()
    with own_imports(), ExitStack() as stack:
        loaded = _loaded(spec, store, replay)
        stack.enter_context(store.held())
        store.check()  # Another command may have begun here meanwhile.
        keys, to_do, starts = _tasks(loaded, store, bool(tensorboard or wandb))
        jobs = dispatcher.jobs(to_do, loaded.options.runs_per_gpu)
        _write_index(loaded, keys, store)
        if progress:
            print(estimate(to_do, len(keys), starts), file=sys.stderr)
        for line in starts.afresh:
            remark(line, progress)
        steps = sum(task.settings["steps"] for task in to_do)
        with dispatcher, closing(Watch("Study", steps, progress, len(to_do))) as watch:
            watch.log_to(store.folder, tensorboard, wandb)
            dispatcher.carry_out(jobs, watch)
        return report(store.folder, tensorboard=tensorboard)


def forecast(spec: Source, out: Folder, replay: Folder | None = None) -> str:
    """Check a study, and say what it would cost. Nothing is written."""
    store = Store(Path(out).expanduser())
    with own_imports():
        loaded = _loaded(spec, store, replay)
        keys, to_do, starts = _tasks(loaded, store)
        exits = {f"{run['env']} cannot be run. {run['error']}": 0 for run in loaded.lost}
        costs = estimate(to_do, len(keys), starts), disk_estimate(to_do)
        return "\n".join([*costs, *starts.afresh, *exits])


def _loaded(spec: Source, store: Store, replay: Folder | None) -> Study:
    loaded = load(spec, exiting)
    store.check()
    if replay is None:
        return loaded
    return replace(loaded, cells=_replaying(loaded.cells, Store(Path(replay).expanduser())))


def _tasks(loaded: Study, store: Store, logs: bool = False) -> tuple[list[str], list[Task], Starts]:
    """All runs' keys, and those to do. These go seed by seed, so a stopped study has every arm."""
    code, metric = CodeNow(Path(loaded.folder), list(sys.path)), loaded.view["metric"]
    keys, to_do, starts, seen = [], {}, Starts(store, code, metric), Counter[object]()
    routes = {c.settings["env"]: c for c in loaded.cells[::-1] if c.spec.options.get("abstraction")}
    for cell in loaded.cells:
        name, finished = store.name_for(_key(cell), metric, code)
        keys.append(name)
        seen[cell.place[:3]] += 1
        if not (finished or name in to_do):
            task = replace(
                loaded.task(name, cell),
                keeps_model=loaded.options.keep_models,
                logs=logs,
                measures_stalls=seen[cell.place[:3]] <= MEASURED_SEEDS,
                records=seen[cell.place[:3]] == 1,
                yardstick=_yardstick(cell, routes.get(cell.settings["env"])),
            )
            to_do[name] = starts.task(task, cell.spec)
    order = sorted(to_do.values(), key=lambda task: (task.settings["seed"], sorted(task.modules)))
    return keys, order, starts


def _yardstick(cell: Cell, guided: Cell | None) -> str | None:
    """A guided arm's abstraction, unless its module would count among this run's own code."""
    if guided is None or (cell.modules and not guided.modules <= cell.modules):
        return None
    return guided.settings["options"]["abstraction"]


def _write_index(loaded: Study, keys: list[str], store: Store) -> None:
    runs = [
        {**dict(zip(_PLACE, cell.place, strict=True)), "key": key}
        for cell, key in zip(loaded.cells, keys, strict=True)
    ]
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
    places = {itemgetter(*_PLACE)(run): run["key"] for run in source.index()["runs"]}
    replaying = []
    for cell in cells:
        if uses_model(settings := cell.settings) and not cell.replies:
            name = places.get(cell.place, key := _key(cell))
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
