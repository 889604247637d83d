"""`train` and `train_seeds`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from llmguide.arguments import one_of, unknown, whole
from llmguide.core import InputError
from llmguide.envs.options import MAX_SEED, Options
from llmguide.envs.registry import EnvSource
from llmguide.models import DEFAULT_MODEL
from llmguide.outputs import writable_folder
from llmguide.planners.factory import PlannerSpec, as_planner, name_of
from llmguide.planners.options import PlannerOptions
from llmguide.roles.vector import with_role
from llmguide.training.building import build_model, policy_for, settings_for
from llmguide.training.count_bonus import CountBonus
from llmguide.training.discount import LATEST_SHARE, RisingDiscount
from llmguide.training.episodes import EpisodeRecorder
from llmguide.training.fast import learn_together, pick_device
from llmguide.training.imitation import Imitation
from llmguide.training.options import TRAIN_KEYS, TrainOptions
from llmguide.training.progress import ProgressBar
from llmguide.training.recipes import RECIPES
from llmguide.training.run import FILES, Run

MAX_UNPLANNED = 0.25
_VECTOR_ONLY = ("n_envs", "levels", "compiled", "abstraction")


def train(
    env_id: EnvSource,
    algo: str = "ppo",
    steps: int = 200_000,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    seed: int = 0,
    callback: BaseCallback | list[BaseCallback] | None = None,
    progress: bool = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Train "ppo", "a2c" or tabular "q" with its recipe, for `steps` rounded up to whole rollouts.

    The steps that an abstraction takes to learn count among them.

    Args:
        callback: More SB3 callbacks.
        progress: Show a progress bar, in a terminal or a notebook.
        out: A folder for `Run.save`, which is also called if an error or Ctrl-C ends training.
        overwrite: Let `out` be a folder that holds a run already.
        **options: `policy` ("auto", "mlp" or "cnn"); `device`; `settings`, SB3 arguments that
            replace the recipe's; `start_discount` and `rise_steps`, for `RisingDiscount`; the
            baselines `count_bonus` and `imitation`; and those of `make_vec`, such as `gamma`,
            `slip` and `n_envs`. `max_unplanned` is 0.25 here.
    """
    folder = None if out is None else writable_folder(out)
    if folder and not overwrite and any((folder / name).exists() for name in FILES):
        raise InputError(
            f"{folder} holds a run already. Choose another folder, or pass overwrite (--overwrite)."
        )
    run, callbacks = prepare(env_id, algo, steps, planner, seed, **options)
    callbacks += callback if isinstance(callback, list) else [callback] if callback else []
    try:
        learn([run], [callbacks], progress)
    finally:
        if folder and run.model.num_timesteps:
            run.save(folder)
    return run


def train_seeds(
    env_id: EnvSource,
    algo: str = "ppo",
    steps: int = 200_000,
    *,
    seeds: int | Iterable[int],
    planner: PlannerSpec = DEFAULT_MODEL,
    progress: bool = False,
    **options: Any,
) -> list[Run]:
    """One `train` run for each seed, or for 0 to `seeds` − 1. On a GPU they train as one batch.

    A planner named by a string is built anew for each run. An object is shared, library and all.
    """
    chosen = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1, 10_000))
    prepared = [prepare(env_id, algo, steps, planner, seed, **options) for seed in chosen]
    runs = [run for run, _ in prepared]
    learn(runs, [callbacks for _, callbacks in prepared], progress)
    return runs


def prepare(
    env_id: EnvSource,
    algo: str,
    steps: int,
    spec: PlannerSpec,
    seed: int,
    role: Any = None,
    /,
    *,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[Run, list[BaseCallback]]:
    """A run that has not started, and its callbacks. `role` wraps its envs, in a study."""
    known = ["device", "settings", *TRAIN_KEYS, *_VECTOR_ONLY, *asdict(Options())]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    algo, own = one_of("algorithm", algo, RECIPES), TrainOptions.of(**options)
    options = {name: value for name, value in options.items() if name not in TRAIN_KEYS}
    steps, seed = whole("steps", steps, 1, 10**12), whole("seed", seed, 0, MAX_SEED)
    settings = settings_for(algo, settings)
    planner = as_planner(spec, PlannerOptions(device=str(device)))
    options.setdefault("max_unplanned", MAX_UNPLANNED)
    venv = with_role(role, env_id, planner=planner, seed=seed, **options)
    shared = Options.of(**{key: v for key, v in options.items() if key not in _VECTOR_ONLY})
    own = replace(own, policy=policy_for(own.policy, algo, venv.observation_space))
    where = pick_device(device, own.policy)
    model = build_model(algo, own.policy, venv, shared.gamma, seed, where, settings)
    planning = getattr(venv, "planning", None)
    model.num_timesteps = planning.rollout_steps if planning else 0
    if model.num_timesteps >= steps:
        raise InputError(
            f"The abstraction's rollouts took {model.num_timesteps:,} steps, which leaves none of "
            f"the {steps:,} for training. Raise steps."
        )
    record = {
        "env": env_id if isinstance(env_id, str) else getattr(env_id, "__name__", "a function"),
        "algo": algo,
        "steps": steps,
        "seed": seed,
        "planner": name_of(planner),
        "abstraction": options.get("abstraction"),
        **asdict(shared),
        "policy_invariant": not own.count_bonus
        and (planner is None or shared.shaping != "medic")
        and (role is None or role.policy_invariant),
        "n_envs": venv.num_envs,
        "levels": getattr(venv, "levels", None),
        **asdict(own),
        "device": str(where),
        "learner": settings,
    }
    needed = planner if shared.subgoal_obs else None
    acting = partial(
        with_role,
        role if role and role.policy_invariant else None,  # A memory, which the policy needs.
        env_id,
        planner=needed,
        abstraction=getattr(venv, "abstraction", None),
        **asdict(shared),
    )
    run = Run(model, record, planning, acting, role=role)
    callbacks: list[BaseCallback] = [EpisodeRecorder(run.episodes)]
    if algo != "q":
        callbacks.insert(0, RisingDiscount(own.start_discount, own.rise_steps))
    elif own.imitation or own.policy != "mlp":
        raise InputError("Tabular Q has no network, so leave out policy and imitation.")
    if own.count_bonus:
        callbacks.append(CountBonus(own.count_bonus, venv.observation_space))
    if own.imitation:
        callbacks.append(Imitation(own.imitation, min(own.rise_steps, LATEST_SHARE * steps), venv))
    return run, callbacks


def learn(runs: list[Run], callbacks: list[list[BaseCallback]], progress: bool) -> None:
    with ExitStack() as stack:
        for run, its_callbacks in zip(runs, callbacks, strict=True):
            if progress:
                label = f"{run.settings['algo'].upper()}, seed {run.settings['seed']}"
                bar = ProgressBar(label, run.settings["steps"], run.episodes)
                its_callbacks.append(stack.enter_context(closing(bar)))
        models: list[Any] = [run.model for run in runs]
        if len(runs) > 1 and all(
            m.device.type == "cuda" and m.path == "torch" and not m.num_timesteps for m in models
        ):
            start = time.perf_counter()
            learn_together(models, runs[0].settings["steps"], list(callbacks))
            for run in runs:
                run.seconds = time.perf_counter() - start
            return
        for run, its_callbacks in zip(runs, callbacks, strict=True):
            start = time.perf_counter()
            try:
                # The stock path draws from global generators, which later runs have seeded since.
                run.model.set_random_seed(run.settings["seed"])
                left = run.settings["steps"] - run.model.num_timesteps
                run.model.learn(left, its_callbacks, reset_num_timesteps=False)
            finally:
                run.model.gamma = run.settings["gamma"]
                run.seconds = time.perf_counter() - start
