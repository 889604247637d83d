"""What every llmguide learner adds to its SB3 class: the recipe, and shaping of its own."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError
from llmguide.training.checked import CheckedLearner
from llmguide.training.discount import ResumedDiscount, RisingDiscount, buffer_of
from llmguide.training.paying import taken_over
from llmguide.training.scalars import GuidanceScalars


class GuidedLearner(CheckedLearner):
    """It comes before an SB3 class among the bases. A subclass gives `_recipe`."""

    gamma: float
    discount_risen: float | None = None
    """The share of the rise that is done. It is None in a model that another class saved."""
    _shaped_env: VecEnv | None = None
    """While it learns: its env with the shaping added, if the env has handed that over."""

    def __init__(
        self, policy: str | type[BasePolicy], env: GymEnv | str, *args: Any, **kwargs: Any
    ) -> None:
        if misplaced := kwargs.keys() & {"planner", "abstraction", "shaping"}:
            raise InputError(f"Pass {misplaced.pop()} to llmguide.wrap, around the env.")
        sb3_init: Callable[..., None] = super().__init__
        given = inspect.signature(sb3_init).bind(policy, env, *args, **kwargs).arguments
        sb3_init(**self._resolved({**self._recipe(env, given), **_shaping_gamma(env), **given}))
        if hasattr(self, "policy"):  # `load` builds it later, with the saved weights.
            self._prepare_new_policy()
            self.discount_risen = 0.0

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of SB3's class that have other defaults here."""
        raise NotImplementedError

    def _resolved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """`arguments`, in a form that SB3's class takes."""
        return arguments

    def _prepare_new_policy(self) -> None:
        """Change the first weights. A policy that is loaded never comes here."""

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
        callbacks = as_callbacks(callback)
        own_schedule = _has_discount(callbacks)
        if not own_schedule:
            callbacks.insert(0, ResumedDiscount())
        env = self.env
        logs = self.tensorboard_log and env is not None and env.has_attr("last_progress")
        if logs and not any(isinstance(each, GuidanceScalars) for each in callbacks):
            callbacks.insert(0, GuidanceScalars())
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
            self._shaped_env, buffer_of(self).gamma = None, self.gamma
            if own_schedule:  # Even if it was cut short.
                self.discount_risen = 1.0

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        super()._update_info_buffer([_with_task_return(info) for info in infos], dones)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_shaped_env"]


def as_callbacks(callback: MaybeCallback) -> list[BaseCallback]:
    given = callback if isinstance(callback, list) else [callback] if callback else []
    return [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in given]


def _with_task_return(info: dict[str, Any]) -> dict[str, Any]:
    """`info` with the task's return as the episode's, where a monitor may have summed shaping."""
    if "episode" not in info or "llmguide" not in info:
        return info
    return {**info, "episode": {**info["episode"], "r": info["llmguide"]["task_return"]}}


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
