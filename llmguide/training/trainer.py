"""`train` and `train_seeds`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from llmguide import registry
from llmguide.arguments import whole
from llmguide.core import EnvSource, InputError
from llmguide.models import DEFAULT_MODEL
from llmguide.models.options import AskingOptions
from llmguide.models.scope import run_scope
from llmguide.options import Options, takes
from llmguide.outputs import writable_folder
from llmguide.planners.factory import PlannerSpec, is_none
from llmguide.planners.options import PlannerOptions, StrategyKeywords
from llmguide.training.algorithm import Algorithm, algorithm_named
from llmguide.training.boards import Board, check_boards
from llmguide.training.off_policy import ReplayKeywords
from llmguide.training.on_policy import OnPolicyKeywords
from llmguide.training.run import Run, plain
from llmguide.training.run_folder import RunFolder
from llmguide.training.spec import ALGO, STEPS, Role, RunOptions, RunSpec

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback


class _LeftOut(str):
    """A default that can be told from the same text, passed."""


_PLANNER = _LeftOut(DEFAULT_MODEL)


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
    planner: PlannerSpec = _PLANNER,
    role: str | Mapping[str, object] | Role | None = None,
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
        role: A reward or a memory from a model: "ellm", "judge", "helm" or "semantic_helm", a dict
            with that "name" and the role's arguments, or a built role. With one, there is no
            planner unless you name it.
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
        spec = _checked_spec(algorithm, env_id, given, role)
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


def _checked_spec(
    algorithm: Algorithm, env: EnvSource, given: Mapping[str, object], role: object
) -> RunSpec:
    if given["planner"] is _PLANNER:
        given = {**given, "planner": DEFAULT_MODEL if role is None else None}
    built = None if role is None else _built_role(algorithm, given, role)
    algorithm.check(spec := algorithm.spec(env, given, built))
    return spec


def _built_role(algorithm: Algorithm, given: Mapping[str, object], role: object) -> Role:
    if not algorithm.takes_role:
        raise InputError(
            f'{algorithm.name} takes no role. Leave out role, or use an algo such as "ppo".'
        )
    run = RunOptions.among(given)
    unread = AskingOptions.among(given).given().keys() - RunOptions.model_fields
    if unread and is_none(run.planner):
        raise InputError(
            f"{min(unread)} is for the planner's model, and this run has no planner. To set it for "
            "the role's model, put it among the role's arguments."
        )
    return registry.load(registry.ROLE_TABLE).for_run(role, run.seed, run.device)


def _some(callback: object) -> dict[str, object]:
    return {"callback": callback} if callback else {}


@takes(*option_models(), but=["seed"])
def train_seeds(
    env_id: EnvSource,
    algo: str = ALGO,
    steps: int = STEPS,
    *,
    seeds: int | Iterable[int],
    planner: PlannerSpec = _PLANNER,
    role: str | Mapping[str, object] | None = None,
    callback: str | None = None,
    progress: bool = False,
    **options: Unpack[TrainKeywords],
) -> list[Run]:
    """One `train` run for each seed. On a GPU they train as one batch.

    A planner named by a string is built anew for each run. An object is shared, library and all.

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        role: As in `train`, but only as a name or a dict, from which each run builds its own.
        seeds: The seeds, or a count n for 0 to n − 1.
        progress: Show a progress bar, in a terminal or a notebook.
        **options: As in `train`.
    """
    if "seed" in options:
        raise InputError("train_seeds takes seeds, and no seed. For one run, use train.")
    if not isinstance(callback, str | None):
        raise InputError('Each seed needs its own callback. Name what makes one, as "module:name".')
    if hasattr(role, "wrap"):
        raise InputError(
            "Each seed needs its own role, with its own account and cap. Pass its name and "
            'arguments, as in role={"name": "helm", "window": 8}, and not a built one.'
        )
    chosen = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1, 10_000))
    algorithm, given = algorithm_named(algo), {**options, "steps": steps, "planner": planner}
    with run_scope(options.get("device", "auto")):
        runs = []
        for seed in chosen:
            own = {**given, **_some(callback), "seed": seed}
            runs.append(algorithm.build(_checked_spec(algorithm, env_id, own, role)))
        algorithm.learn(runs, progress=progress)
    return runs
