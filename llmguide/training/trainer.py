"""`train` and `train_seeds`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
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
from llmguide.training.algorithm import algorithm_named
from llmguide.training.boards import Board, check_boards
from llmguide.training.off_policy import ReplayKeywords
from llmguide.training.on_policy import OnPolicyKeywords
from llmguide.training.run import Run, plain
from llmguide.training.run_folder import RunFolder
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
    callback: BaseCallback | list[BaseCallback] | str | None = None,
    progress: bool = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    checkpoint_every: int | None = None,
    tensorboard: bool = False,
    wandb: str | None = None,
    **options: Unpack[TrainKeywords],
) -> Run:
    """Train a learner with its recipe, under shaping from checked plans.

    The steps that an abstraction takes to learn count among `steps`. `planner` can also be an
    object from `make_planner`, or None.

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        callback: More SB3 callbacks, or "module:attribute" for a function that makes one.
        progress: Show a progress bar, in a terminal or a notebook.
        out: A folder for `Run.save`, which is also called if an error or Ctrl-C ends training.
            It gets checkpoints too, and the same call goes on from the last of them.
        overwrite: Let `out` be a folder that holds a run already.
        checkpoint_every: The steps from one checkpoint to the next, or 0 for none. Left out, they
            are 10 seconds apart, or more where they would take over 1.5% of the time.
        tensorboard: Write TensorBoard logs into `out`, while it trains.
        wandb: The Weights & Biases project to send the same scalars to.
        **options: The options in the manual's page on training, which `help()` lists too.
    """
    algorithm, folder = algorithm_named(algo), None if out is None else writable_folder(out)
    if folder is None and (tensorboard or checkpoint_every):
        raise InputError("tensorboard and checkpoint_every write into a folder. Name one with out.")
    check_boards(tensorboard, wandb)
    every = (
        None if checkpoint_every is None else whole("checkpoint_every", checkpoint_every, 0, 10**12)
    )
    given = {**options, "steps": steps, "planner": planner, "seed": seed, **_some(callback)}
    with run_scope(options.get("device", "auto")), ExitStack() as stack:
        algorithm.check(spec := algorithm.spec(env_id, given))
        if folder is None:
            run = algorithm.build(spec)
        else:
            run = stack.enter_context(RunFolder(folder, algorithm, spec, overwrite).training(every))
        if tensorboard or wandb:
            run.sink = board = stack.enter_context(closing(Board(algorithm.steps_taken(run))))
            if folder and tensorboard:
                board.with_tensorboard(folder / "tensorboard")
            if wandb:
                group = f"{run.settings['env']}, {algorithm.name}"
                board.with_wandb(wandb, folder or Path.cwd(), group, plain(run.settings))
        algorithm.learn([run], progress=progress)
    return run


def _some(callback: object) -> dict[str, object]:
    return {"callback": callback} if callback else {}


@takes(*option_models(), but=["seed"])
def train_seeds(
    env_id: EnvSource,
    algo: str = ALGO,
    steps: int = STEPS,
    *,
    seeds: int | Iterable[int],
    planner: PlannerSpec = DEFAULT_MODEL,
    callback: str | None = None,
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
    if not isinstance(callback, str | None):
        raise InputError('Each seed needs its own callback. Name what makes one, as "module:name".')
    chosen = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1, 10_000))
    algorithm, given = algorithm_named(algo), {**options, "steps": steps, "planner": planner}
    with run_scope(options.get("device", "auto")):
        runs = []
        for seed in chosen:
            algorithm.check(
                spec := algorithm.spec(env_id, {**given, **_some(callback), "seed": seed})
            )
            runs.append(algorithm.build(spec))
        algorithm.learn(runs, progress=progress)
    return runs
