"""`load`, which gives back a finished run of a study, or one that `train` saved."""

from __future__ import annotations

import os
import warnings
from contextlib import closing
from pathlib import Path

from llmguide.arguments import unknown
from llmguide.core import EnvSource, InputError, Record
from llmguide.envs.sources import create
from llmguide.family import family_of
from llmguide.inputs import look_in
from llmguide.models.scope import run_scope
from llmguide.studies.store import Store
from llmguide.studies.tasks import spec_of
from llmguide.training.algorithm import Algorithm, algorithm_named
from llmguide.training.run import SUMMARY_FILE, Run
from llmguide.training.saved import restored


def load(
    folder: str | os.PathLike[str],
    *,
    env: str | None = None,
    algo: str | None = None,
    arm: str | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> Run:
    """A finished run of a study, to evaluate, record or train on.

    Leave out any of the four names of which the study has only one. A saved model is a pickle, so
    load only folders that you trust.

    Args:
        folder: What `study` was given as `out`.
        env: The run's env id.
        algo: Its learner.
        arm: Its arm.
        seed: Its seed.
        device: Where its policy is to run.
    """
    store = Store(Path(folder).expanduser())
    if (store.folder / SUMMARY_FILE).exists() and not (store.folder / "study.json").exists():
        raise InputError(
            f"{store.folder} holds one run, and no study. Load its model.zip with the learner's "
            "class, as in llmguide.PPO.load."
        )
    index = store.index()
    runs = index["runs"]
    if algo is not None and algo.lower() not in {run["algo"].lower() for run in runs}:
        # An arm with a learner of its own is known by that too.
        runs = [{**r, "algo": algo} for r in runs if _learner(store, r, index) == algo] or runs
    key = _chosen(runs, {"env": env, "algo": algo, "arm": arm, "seed": seed})["key"]
    result = store.stored(key, index["metric"]) or {"error": "It has not been run to its end."}
    if "error" in result:
        raise InputError(f"This run has no result: {result['error']} Run `llmguide study` again.")
    if not (store.model(key) / SUMMARY_FILE).exists():
        cause = result.get("unsaved", "an earlier release made it, which kept no models")
        cause = cause or f"{store.model(key)} is gone"
        raise InputError(
            f"{store.folder} has no model of this run: {cause}. Run the study into a new folder."
        )
    if file := store.changed_since(result):
        warnings.warn(f"{file} has changed since this run was made.", stacklevel=2)
    look_in(store.code_folder)
    settings = result["settings"]
    algorithm, replayed = (
        _algorithm(settings["env"], settings["algo"]),
        bool(result.get("replayed")),
    )
    with run_scope(device):
        transcript = store.transcript(key) if replayed else None
        spec = spec_of(algorithm, settings, device, transcript, replayed)
        return restored(algorithm, spec, store.model(key))


def _learner(store: Store, run: Record, index: Record) -> str | None:
    return (store.stored(run["key"], index["metric"]) or {}).get("settings", {}).get("algo")


def _chosen(runs: list[Record], wanted: Record) -> Record:
    for name, value in wanted.items():
        known = list(dict.fromkeys(str(run[name]) for run in runs))
        if value is not None:
            alike = [each for each in known if each.lower() == str(value).strip().lower()]
            if not (matches := [str(value)] if str(value) in known else alike):
                raise unknown(name, str(value), known)
            runs = [run for run in runs if str(run[name]) in matches]
    for name in wanted:
        if len(left := list(dict.fromkeys(run[name] for run in runs))) > 1:
            listed = ", ".join(map(repr, left[:10])) + ", ..." * (len(left) > 10)
            raise InputError(f"Several runs fit. Pass {name}=, as one of: {listed}.")
    return runs[0]


def _algorithm(source: EnvSource, name: str) -> Algorithm:
    with closing(create(source)) as env:
        return algorithm_named(name, family_of(env).algorithms())
