"""PPO and A2C with the recipe built in, for a script that calls SB3 itself."""

from __future__ import annotations

import inspect
import warnings
from typing import Any, ClassVar, Self

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

from llmguide.core import InputError
from llmguide.training.discount import RisingDiscount
from llmguide.training.fast import FastA2C, FastLearner, FastPPO
from llmguide.training.recipes import N_ENVS, RECIPES, zero_values

_MINIBATCHES = 4


class _Resuming(RisingDiscount):
    """It keeps its place in the model, for a later `learn` or a loaded checkpoint to go on."""

    def _on_training_start(self) -> None:
        model: Any = self.model
        final, risen, last = model.discount_rise or (0.0, 0.0, None)
        if model.gamma == last:
            model.gamma = final
        super()._on_training_start()
        self._risen = risen

    def _set(self, discount: float) -> None:
        super()._set(discount)
        self._learner.discount_rise = (self._final, self._risen, discount)


class _WithRecipe(FastLearner):
    _algo: ClassVar[str]
    discount_rise: tuple[float, float, float] | None = None
    """The final discount, the share of the rise that is done, and the discount last set."""

    def __init__(self, policy: Any, env: Any, *args: Any, **settings: Any) -> None:
        learner: Any = super().__init__
        if misplaced := settings.keys() & {"planner", "abstraction", "shaping"}:
            raise InputError(f"Pass {misplaced.pop()} to llmguide.wrap, around the env.")
        given = inspect.signature(learner).bind(policy, env, *args, **settings).arguments
        recipe = dict(RECIPES[self._algo])
        envs = getattr(env, "num_envs", 1)
        recipe["n_steps"] = _MINIBATCHES * max(
            recipe["n_steps"] * N_ENVS // envs // _MINIBATCHES, 1
        )
        if "batch_size" in recipe and "n_steps" not in given:
            recipe["batch_size"] = recipe["n_steps"] * envs // _MINIBATCHES
        learner(**{**recipe, **_shaping_gamma(env), **given})
        if hasattr(self, "policy"):  # `load` builds it later, with the saved weights.
            zero_values(self.policy)

    def learn(self, total_timesteps: int, callback: Any = None, *args: Any, **kwargs: Any) -> Self:
        """SB3's `learn`, under a `RisingDiscount` unless `callback` has one."""
        given = callback if isinstance(callback, list) else [callback] if callback else []
        calls = [c if isinstance(c, BaseCallback) else ConvertCallback(c) for c in given]
        if not _has_discount(calls):
            calls.insert(0, _Resuming())
        env = self.env
        if env is not None and not (hasattr(env, "step_arrays") or env.has_attr("last_plan")):
            warnings.warn("This env has no guidance. Wrap it with llmguide.wrap.", stacklevel=2)
        return super().learn(total_timesteps, calls, *args, **kwargs)


class PPO(_WithRecipe, FastPPO):
    """SB3's PPO, with its arguments and its files, and the recipe of `train` as its defaults.

    An argument that you pass replaces the recipe's. `gamma` is that of the env's shaping, and
    `n_steps` gives about 512 steps a rollout over all envs. `learn` adds a `RisingDiscount`.
    """

    _algo = "ppo"


class A2C(_WithRecipe, FastA2C):
    """SB3's A2C, with the recipe built in as in `PPO`, and 128 steps a rollout."""

    _algo = "a2c"


def _shaping_gamma(env: Any) -> dict[str, float]:
    if hasattr(env, "has_attr") and env.has_attr("shaping_gamma"):
        return {"gamma": env.get_attr("shaping_gamma", 0)[0]}
    if hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr("shaping_gamma"):
        return {"gamma": env.get_wrapper_attr("shaping_gamma")}
    return {}


def _has_discount(callbacks: list[BaseCallback]) -> bool:
    return any(
        isinstance(each, RisingDiscount) or _has_discount(getattr(each, "callbacks", []))
        for each in callbacks
    )
