"""Trains several models at once, with their networks stacked in one batch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError
from llmguide.training.fast.learner import FastLearner
from llmguide.training.fast.rollout import Rollout
from llmguide.training.fast.torch_engine import PolicyStack, is_plain_actor_critic
from llmguide.training.paying import taken_over
from llmguide.training.stepping import steps_by_arrays


@dataclass(eq=False)
class _Training:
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
) -> None:
    """Train several models as one batch, to the result that each one's own `learn` would give.

    Each model keeps its own callback, logger, random stream and hyperparameters, and a callback
    that ends training ends only its own model's.

    Args:
        models: `llmguide.PPO` or `llmguide.A2C` models of one shape, with an env each.
        total_timesteps: The steps that each model takes.
        callbacks: One entry for each model. Unlike `learn`, this adds no `RisingDiscount`.
    """
    callbacks = [None] * len(models) if callbacks is None else callbacks
    if len(callbacks) != len(models):
        raise InputError(f"Got {len(callbacks)} callbacks for {len(models)} models: give one each.")
    _check(models)
    with ExitStack() as stack:
        shaped = [stack.enter_context(taken_over(model)) for model in models]
        _learn(models, shaped, total_timesteps, callbacks)


def _learn(
    models: Sequence[FastLearner],
    shaped_envs: Sequence[VecEnv | None],
    total_timesteps: int,
    callbacks: Sequence[MaybeCallback],
) -> None:
    ppo = models[0]._update_form().clipped
    log_interval = 1 if ppo else 100  # As in SB3's `learn`.

    runs = []
    for model, shaped, callback in zip(models, shaped_envs, callbacks, strict=True):
        assert model.env is not None
        model._drop_engine()
        total, callback = model._setup_learn(
            total_timesteps, callback, tb_log_name="PPO" if ppo else "A2C"
        )
        callback.on_training_start({"self": model, "total_timesteps": total}, {})
        env = model.env if steps_by_arrays(model.env, callback) else shaped or model.env
        runs.append(_Training(model, env, callback, total))

    iteration = 0
    while running := _running(runs):
        _check([run.model for run in running])
        first = running[0].model
        policies, uses = zip(*((r.model.policy, r.model._graph_use) for r in running), strict=True)
        stack = PolicyStack(policies, first.n_steps, first.n_envs, uses)
        try:
            while running == _running(runs) and all(each.intact() for each in stack.shared):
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
            for run, tensors in zip(running, stack.shared, strict=True):
                tensors.end()
                run.model._last_obs = run.obs.copy()
    for run in runs:
        run.callback.on_training_end()


def _running(runs: Sequence[_Training]) -> list[_Training]:
    return [r for r in runs if not r.stopped and r.model.num_timesteps < r.total_timesteps]


def _collect(stack: PolicyStack, runs: Sequence[_Training]) -> None:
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


def _update(stack: PolicyStack, runs: Sequence[_Training]) -> None:
    going = {i: run.model for i, run in enumerate(runs) if not run.stopped}
    with ExitStack() as updates:
        for model in going.values():
            updates.enter_context(model._updating())
        _train(stack, runs, going)


def _train(stack: PolicyStack, runs: Sequence[_Training], going: dict[int, FastLearner]) -> None:
    forms = {model._update_form() for model in going.values()}
    if len(forms) != 1 or not all(
        model.rollout_buffer.untouched and stack.shared[i].intact() for i, model in going.items()
    ):
        for tensors in stack.shared:
            tensors.end()
        for model in going.values():
            FastLearner.train(model)
        return

    (form,) = forms
    orders = {i: model._orders(form) for i, model in going.items()}
    settings = {i: model._hyperparameters() for i, model in going.items()}
    # A stopped model leaves with its own tensors. Its row trains once more, and is thrown away.
    spare = next(iter(going))
    rows = [i if i in going else spare for i in range(len(runs))]
    for run, tensors in zip(runs, stack.shared, strict=True):
        if run.stopped:
            tensors.end()
    histories = stack.update(
        [going[i].rollout_buffer for i in rows],
        np.stack([orders[i] for i in rows]),
        form,
        [settings[i] for i in rows],
    )
    for i, model in going.items():
        model._record(histories[i], settings[i])


def _check(models: Sequence[FastLearner]) -> None:
    if not models:
        raise InputError("There are no models to train: give at least one.")
    for i, model in enumerate(models):
        if not isinstance(model, FastLearner):
            raise InputError(f"Model {i} is not an llmguide.PPO or an llmguide.A2C.")
        boxed = isinstance(model.observation_space, spaces.Box)
        if model.path == "stock" or not (boxed and is_plain_actor_critic(model.policy)):
            raise InputError(
                f"Model {i} has a space, policy, optimiser or hook that only stock SB3 can train, "
                "so it cannot be stacked. Call its own `learn`."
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
    policy, form = model.policy, model._update_form()
    return {
        "algorithm": form.clipped,
        "device": policy.device,
        "observation space": model.observation_space,
        "network": (repr(policy), policy.share_features_extractor, policy.normalize_images),
        "features_extractor_kwargs": policy.features_extractor_kwargs,
        "optimiser": type(policy.optimizer),
        "number of envs": model.n_envs,
        "n_steps": model.n_steps,
        "batch_size": form.batch_size,
        "n_epochs": form.epochs,
        "normalize_advantage": form.normalize_advantage,
    }
