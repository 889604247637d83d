"""`train` and `train_seeds`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from llmguide import registry
from llmguide.arguments import whole
from llmguide.core import EnvSource, InputError
from llmguide.models import DEFAULT_MODEL
from llmguide.models.scope import run_scope
from llmguide.options import Options, takes
from llmguide.outputs import writable_folder
from llmguide.planners.factory import PlannerSpec
from llmguide.planners.options import PlannerOptions, StrategyKeywords
from llmguide.training.algorithm import Algorithm, algorithm_named
from llmguide.training.off_policy import ReplayKeywords
from llmguide.training.on_policy import OnPolicyKeywords
from llmguide.training.run import Run, holds_run
from llmguide.training.spec import ALGO, STEPS, RunOptions

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback


class TrainKeywords(OnPolicyKeywords, ReplayKeywords, StrategyKeywords, total=False):
    """For type checkers. A test holds it equal to the parts of `RunSpec`."""


def option_models() -> list[type[Options]]:
    """The parts of `RunSpec`, under any of `train`'s algorithms."""
    algorithms = list(map(algorithm_named, registry.ALGORITHMS))
    own = (model for each in algorithms for model in (each.env_options, each.options))
    return [RunOptions, *dict.fromkeys(own), PlannerOptions]


@takes(*option_models())
def train(
    env_id: EnvSource,
    algo: str = ALGO,
    steps: int = STEPS,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    seed: int = 0,
    callback: BaseCallback | list[BaseCallback] | None = None,
    progress: bool = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[TrainKeywords],
) -> Run:
    """Train a learner with its recipe, under shaping from checked plans.

    The steps that an abstraction takes to learn count among `steps`. `planner` can also be an
    object from `make_planner`, or None.

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        callback: More SB3 callbacks.
        progress: Show a progress bar, in a terminal or a notebook.
        out: A folder for `Run.save`, which is also called if an error or Ctrl-C ends training.
        overwrite: Let `out` be a folder that holds a run already.
        **options: The options in the manual's page on training, which `help()` lists too.
    """
    folder = None if out is None else writable_folder(out)
    if folder:
        _check_free(folder, overwrite)
    algorithm = algorithm_named(algo)
    given = {**options, "steps": steps, "planner": planner, "seed": seed}
    with run_scope(options.get("device", "auto")):
        run = _built(algorithm, env_id, given)
        run.callbacks += callback if isinstance(callback, list) else [callback] if callback else []
        try:
            algorithm.learn([run], progress=progress)
        finally:
            if folder and algorithm.steps_taken(run):
                _save(run, folder, overwrite)
    return run


def _check_free(folder: Path, overwrite: bool) -> None:
    if holds_run(folder) and not overwrite:
        raise InputError(
            f"{folder} holds a run already. Choose another folder, or pass overwrite (--overwrite)."
        )


def _save(run: Run, folder: Path, overwrite: bool) -> None:
    """Another command may have written there while this one trained. Neither's work is lost."""
    try:
        _check_free(folder, overwrite)
    except InputError as error:
        run.save(other := tempfile.mkdtemp(prefix="run-", dir=folder))
        raise InputError(f"{error} This run is saved in {other} instead.") from None
    run.save(folder)


@takes(*option_models(), but=["seed"])
def train_seeds(
    env_id: EnvSource,
    algo: str = ALGO,
    steps: int = STEPS,
    *,
    seeds: int | Iterable[int],
    planner: PlannerSpec = DEFAULT_MODEL,
    progress: bool = False,
    **options: Unpack[TrainKeywords],
) -> list[Run]:
    """One `train` run for each seed. On a GPU they train as one batch.

    A planner named by a string is built anew for each run. An object is shared, library and all.

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        seeds: The seeds, or a count n for 0 to n − 1.
        progress: Show a progress bar, in a terminal or a notebook.
        **options: As in `train`.
    """
    if "seed" in options:
        raise InputError("train_seeds takes seeds, and no seed. For one run, use train.")
    chosen = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1, 10_000))
    algorithm, given = algorithm_named(algo), {**options, "steps": steps, "planner": planner}
    with run_scope(options.get("device", "auto")):
        runs = [_built(algorithm, env_id, {**given, "seed": seed}) for seed in chosen]
        algorithm.learn(runs, progress=progress)
    return runs


def _built(algorithm: Algorithm, env: EnvSource, given: Mapping[str, object]) -> Run:
    algorithm.check(spec := algorithm.spec(env, given))
    return algorithm.build(spec)
