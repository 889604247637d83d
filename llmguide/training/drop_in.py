"""`llmguide.PPO` and `llmguide.A2C`, which `train` and users' own scripts both build."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError
from llmguide.env_options import N_ENVS
from llmguide.training.checked import CheckedLearner
from llmguide.training.discount import ResumedDiscount, RisingDiscount
from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm
from llmguide.training.fast.learner import FastLearner
from llmguide.training.paying import taken_over
from llmguide.training.recipes import RECIPES

_MINIBATCHES = 4


class _RecipeLearner(CheckedLearner, FastLearner):
    """What `PPO` and `A2C` take from the recipe: their defaults, and the rising discount."""

    _algo: ClassVar[str]
    discount_risen: float | None = None
    """The share of the rise that is done. It is None in a model that another class saved."""

    def __init__(
        self, policy: str | type[ActorCriticPolicy], env: GymEnv | str, *args: Any, **kwargs: Any
    ) -> None:
        if misplaced := kwargs.keys() & {"planner", "abstraction", "shaping"}:
            raise InputError(f"Pass {misplaced.pop()} to llmguide.wrap, around the env.")
        sb3_init: Callable[..., None] = super().__init__
        given = inspect.signature(sb3_init).bind(policy, env, *args, **kwargs).arguments
        recipe = dict(RECIPES[self._algo])
        envs = getattr(env, "num_envs", 1)
        recipe["n_steps"] = _MINIBATCHES * max(
            recipe["n_steps"] * N_ENVS // envs // _MINIBATCHES, 1
        )
        if "batch_size" in recipe and "n_steps" not in given:
            recipe["batch_size"] = recipe["n_steps"] * envs // _MINIBATCHES
        sb3_init(**{**recipe, **_shaping_gamma(env), **given})
        if hasattr(self, "policy"):  # `load` builds it later, with the saved weights.
            # Random values would drown the shaping.
            torch.nn.init.zeros_(self.policy.value_net.weight)
            self.discount_risen = 0.0

    def _setup_model(self) -> None:
        # A checkpoint of method 1 holds the discount of its moment as `gamma`, and γ beside it.
        if rise := vars(self).pop("discount_rise", None):
            final, self.discount_risen, last = rise
            self.gamma = final if self.gamma == last else self.gamma
        super()._setup_model()

    def learn(
        self, total_timesteps: int, callback: MaybeCallback = None, *args: Any, **kwargs: Any
    ) -> Self:
        """SB3's `learn`, under a discount that rises to `gamma` once in the model's life.

        Args:
            total_timesteps: The steps to take, over all envs, rounded up to whole rollouts.
            callback: SB3 callbacks. A `RisingDiscount` among them replaces the default one, and
                a later `learn` without one then stays at `gamma`.
            *args: SB3's other arguments, in SB3's order.
            **kwargs: SB3's other arguments, by name, such as `reset_num_timesteps`.
        """
        given = callback if isinstance(callback, list) else [callback] if callback else []
        callbacks = [c if isinstance(c, BaseCallback) else ConvertCallback(c) for c in given]
        own_schedule = _has_discount(callbacks)
        if not own_schedule:
            callbacks.insert(0, ResumedDiscount())
        env = self.env
        if env is not None and not (hasattr(env, "step_arrays") or env.has_attr("last_plan")):
            warnings.warn("This env has no guidance. Wrap it with llmguide.wrap.", stacklevel=2)
        shaped_with = _shaping_gamma(env or "").get("gamma", self.gamma)
        if self.discount_risen is None and not math.isclose(shaped_with, self.gamma):
            raise InputError(
                f"This saved model has gamma={self.gamma:.4g}, which may be from the middle of the "
                f"discount's rise, and the env has gamma={shaped_with}. Pass the one that you want "
                "to both load and wrap."
            )
        try:
            with taken_over(self) as self._shaped_env:
                return super().learn(total_timesteps, callbacks, *args, **kwargs)
        finally:
            self._drop_engine()
            self._shaped_env, self.rollout_buffer.gamma = None, self.gamma
            if own_schedule:  # Even if it was cut short.
                self.discount_risen = 1.0


class PPO(_RecipeLearner, sb3.PPO):
    """SB3's PPO, with the recipe of `train` as its defaults, and less time spent on each step.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its value head
    starts at zero, `learn` raises the discount, and `ep_rew_mean` is the task's own return.
    It adds the shaping itself, with its own `gamma`, so the wrappers around the env see none of it.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: SB3's other arguments, in SB3's order.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's.
            These defaults differ from SB3's:

            - `gamma`, the final discount, is the one that `wrap` was given.
            - `n_steps`, each env's steps in a rollout, gives about 512 steps over all envs.
            - `batch_size`, the steps in a minibatch, is a quarter of that rollout. It is 128 if
              you pass `n_steps`.
            - `n_epochs`, the passes over each rollout, is 4.
            - `learning_rate` is 0.001.
            - `gae_lambda` is 0.7. So low a λ lets the shaping reach the policy before the value
              network has absorbed it.
            - `ent_coef`, the weight of the entropy bonus, is 0.05.
    """

    _algo = "ppo"

    def _update_form(self) -> UpdateForm:
        size = self.rollout_buffer.values.size
        batch_size = min(int(self.batch_size or size), size)
        return UpdateForm(True, bool(self.normalize_advantage), batch_size, int(self.n_epochs))

    def _limits(self) -> tuple[float, float, float]:
        clip_range, clip_range_vf = (
            float(schedule(self._current_progress_remaining)) if callable(schedule) else math.inf
            for schedule in (self.clip_range, self.clip_range_vf)
        )
        max_kl = math.inf if self.target_kl is None else 1.5 * float(self.target_kl)
        return clip_range, clip_range_vf, max_kl

    def _record(self, history: np.ndarray, settings: Hyperparameters[float]) -> None:
        per_epoch = math.ceil(self.rollout_buffer.values.size / self._update_form().batch_size)
        epochs = math.ceil(len(history) / per_epoch)
        self._n_updates += epochs
        mean, last = Losses(*history.mean(0).tolist()), Losses(*history[-1].tolist())
        last_epoch = Losses(*history[(epochs - 1) * per_epoch :].mean(0).tolist())
        if self.verbose >= 1 and last.approx_kl > settings.max_kl:
            print(f"Update ended in epoch {epochs}: KL {last.approx_kl:.3g} is past target_kl")

        record = self.logger.record
        record("train/entropy_loss", mean.entropy)
        record("train/policy_gradient_loss", mean.policy)
        record("train/value_loss", mean.value)
        record("train/approx_kl", last_epoch.approx_kl)
        record("train/clip_fraction", mean.clip_fraction)
        record("train/loss", last.total)
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/clip_range", settings.clip_range)
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", settings.clip_range_vf)


class A2C(_RecipeLearner, sb3.A2C):
    """SB3's A2C, with the recipe of `train` as its defaults, and less time spent on each step.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its value head
    starts at zero, `learn` raises the discount, and `ep_rew_mean` is the task's own return.
    It adds the shaping itself, with its own `gamma`, so the wrappers around the env see none of it.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: SB3's other arguments, in SB3's order.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's.
            These defaults differ from SB3's:

            - `gamma`, the final discount, is the one that `wrap` was given.
            - `n_steps`, each env's steps in a rollout, gives about 128 steps over all envs.
            - `normalize_advantage` is True.
            - `learning_rate` is 0.001.
            - `gae_lambda` is 0.7. So low a λ lets the shaping reach the policy before the value
              network has absorbed it.
            - `ent_coef`, the weight of the entropy bonus, is 0.05.
    """

    _algo = "a2c"

    def _update_form(self) -> UpdateForm:
        return UpdateForm(False, bool(self.normalize_advantage), self.rollout_buffer.values.size, 1)

    def _limits(self) -> tuple[float, float, float]:
        return math.inf, math.inf, math.inf

    def _record(self, history: np.ndarray, settings: Hyperparameters[float]) -> None:
        self._n_updates += 1
        losses = Losses(*history[0].tolist())
        record = self.logger.record
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/entropy_loss", losses.entropy)
        record("train/policy_loss", losses.policy)
        record("train/value_loss", losses.value)


def _shaping_gamma(env: GymEnv | str) -> dict[str, float]:
    if isinstance(env, VecEnv) and env.has_attr("shaping_gamma"):
        return {"gamma": env.get_attr("shaping_gamma", 0)[0]}
    if isinstance(env, gym.Env) and env.has_wrapper_attr("shaping_gamma"):
        return {"gamma": env.get_wrapper_attr("shaping_gamma")}
    return {}


def _has_discount(callbacks: list[BaseCallback]) -> bool:
    return any(
        isinstance(each, RisingDiscount) or _has_discount(getattr(each, "callbacks", []))
        for each in callbacks
    )
