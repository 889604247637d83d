"""Trains several models at once, with their networks stacked in one batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError
from llmguide.training.fast.learners import FastLearner, FastPPO
from llmguide.training.fast.rollout import Rollout
from llmguide.training.fast.torch_engine import Stack, is_plain_actor_critic


@dataclass(eq=False)
class _Run:
    model: FastLearner
    env: VecEnv
    callback: BaseCallback
    total_timesteps: int
    stopped: bool = False

    @property
    def obs(self) -> np.ndarray:
        return np.asarray(self.model._last_obs)


def learn_together(
    models: Sequence[FastLearner],
    total_timesteps: int,
    callbacks: Sequence[MaybeCallback] | None = None,
    *,
    log_interval: int | None = None,
    reset_num_timesteps: bool = True,
) -> None:
    """Do what `learn` does to each of `models`, which have one shape and an env each.

    Each model keeps its own callback, logger, random stream and hyperparameters, and a callback
    that ends training ends only its own model's. `log_interval` defaults to that of `learn`.
    """
    callbacks = [None] * len(models) if callbacks is None else callbacks
    if len(callbacks) != len(models):
        raise InputError(f"Got {len(callbacks)} callbacks for {len(models)} models: give one each.")
    _check(models)
    ppo = isinstance(models[0], FastPPO)
    log_interval = log_interval or (1 if ppo else 100)

    runs = []
    for model, callback in zip(models, callbacks, strict=True):
        assert model.env is not None
        model._drop_engine()
        total, callback = model._setup_learn(
            total_timesteps, callback, reset_num_timesteps, "PPO" if ppo else "A2C"
        )
        callback.on_training_start({"self": model, "total_timesteps": total}, {})
        runs.append(_Run(model, model.env, callback, total))

    iteration = 0
    while running := _running(runs):
        _check([run.model for run in running])
        first = running[0].model
        stack = Stack([run.model.policy for run in running], first.n_steps, first.n_envs)
        try:
            while running == _running(runs) and all(each.intact() for each in stack.sharings):
                iteration += 1
                _collect(stack, running)
                for run in running:
                    if not run.stopped:
                        model = run.model
                        model._update_current_progress_remaining(
                            model.num_timesteps, run.total_timesteps
                        )
                        if iteration % log_interval == 0:
                            model.dump_logs(iteration)
                _update(stack, running)
        finally:
            for run, sharing in zip(running, stack.sharings, strict=True):
                sharing.end()
                run.model._last_obs = run.obs.copy()
    for run in runs:
        run.callback.on_training_end()


def _running(runs: Sequence[_Run]) -> list[_Run]:
    return [r for r in runs if not r.stopped and r.model.num_timesteps < r.total_timesteps]


def _collect(stack: Stack, runs: Sequence[_Run]) -> None:
    rollouts = []
    for i, run in enumerate(runs):
        buffer = run.model.rollout_buffer
        buffer.begin(partial(stack.observations, i))
        rollouts.append(Rollout(run.model, run.env, run.callback, buffer, partial(stack.values, i)))

    for step, draws in enumerate(np.stack([run.model._draws() for run in runs], 1)):
        choices = stack.act(step, [run.obs for run in runs], draws)
        for run, rollout, *choice in zip(runs, rollouts, *choices, strict=True):
            run.stopped = run.stopped or not rollout.step(*choice)
        if all(run.stopped for run in runs):
            return

    values = stack.last_values([run.obs for run in runs])
    for run, rollout, last in zip(runs, rollouts, values, strict=True):
        if not run.stopped:
            rollout.finish(last)


def _update(stack: Stack, runs: Sequence[_Run]) -> None:
    going = {i: run.model for i, run in enumerate(runs) if not run.stopped}
    recipes = {model._recipe() for model in going.values()}
    if len(recipes) != 1 or not all(
        model.rollout_buffer.untouched and stack.sharings[i].intact() for i, model in going.items()
    ):
        for sharing in stack.sharings:
            sharing.end()
        for model in going.values():
            model.train()
        return

    (recipe,) = recipes
    orders = {i: model._orders(recipe) for i, model in going.items()}
    settings = {i: model._settings() for i, model in going.items()}
    # A stopped model leaves with its own tensors. Its row trains once more, and is thrown away.
    spare = next(iter(going))
    rows = [i if i in going else spare for i in range(len(runs))]
    for run, sharing in zip(runs, stack.sharings, strict=True):
        if run.stopped:
            sharing.end()
    histories = stack.update(
        [going[i].rollout_buffer for i in rows],
        np.stack([orders[i] for i in rows]),
        recipe,
        [settings[i] for i in rows],
    )
    for i, model in going.items():
        model._record(histories[i], settings[i])


def _check(models: Sequence[FastLearner]) -> None:
    if not models:
        raise InputError("There are no models to train: give at least one.")
    for i, model in enumerate(models):
        if not isinstance(model, FastLearner):
            raise InputError(f"Model {i} is a {type(model).__name__}: use FastPPO or FastA2C.")
        if model.path == "stock" or not is_plain_actor_critic(model.policy):
            raise InputError(
                f"Model {i} has a space, policy or optimiser that only stock SB3 can train, so it "
                "cannot be stacked. Call its own `learn`."
            )
        if model.env is None or any(model.env is other.env for other in models[:i]):
            raise InputError(f"Model {i} needs an env of its own.")
    wanted = _shape(models[0])
    for i, model in enumerate(models):
        for name, value in _shape(model).items():
            if value != wanted[name]:
                raise InputError(
                    f"Models 0 and {i} differ in their {name}, so they cannot be stacked. Make "
                    "them alike, or call each one's `learn`."
                )


def _shape(model: FastLearner) -> dict[str, object]:
    policy, recipe = model.policy, model._recipe()
    return {
        "algorithm": recipe.clipped,
        "device": policy.device,
        "observation space": model.observation_space,
        "network": (repr(policy), policy.share_features_extractor, policy.normalize_images),
        "features_extractor_kwargs": policy.features_extractor_kwargs,
        "optimiser": type(policy.optimizer),
        "number of envs": model.n_envs,
        "n_steps": model.n_steps,
        "batch_size": recipe.batch_size,
        "n_epochs": recipe.epochs,
        "normalize_advantage": recipe.normalize_advantage,
    }
