"""The options of every algorithm that learns in a vector env, and the user's code in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium as gym
from pydantic import BeforeValidator, Field, SkipValidation

from llmguide.arguments import Number, one_of
from llmguide.core import InputError
from llmguide.env_options import UnplannedShare, VectorKeywords, VectorOptions
from llmguide.inputs import attribute_of
from llmguide.options import Options

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

NETWORKS = ("auto", "mlp", "cnn")


def _policy(value: object) -> object:
    own = isinstance(value, type) or ":" in str(value)
    return value if own else one_of("policy", value, NETWORKS)


class TrainingEnvOptions(VectorOptions):
    max_unplanned: UnplannedShare = 0.25


class LearnerOptions(Options):
    policy: Annotated[Any, BeforeValidator(_policy)] = Field(
        "auto",
        description="The network: `mlp`, `cnn`, or your own SB3 policy class as "
        "`module:attribute`. `auto` is the CNN for images from 36×36 up, and else the MLP.",
    )
    wrapper: SkipValidation[Any] = Field(
        None,
        description="Your own function from an env to a wrapped env, as `module:attribute`. It is "
        "called on each training env, outside the shaping.",
    )
    callback: SkipValidation[Any] = Field(
        None,
        description="Your own function or class that gives an SB3 callback, as `module:attribute`. "
        "It is called once for each run.",
    )
    count_bonus: Number = Field(
        0.0,
        ge=0,
        le=1e6,
        description="A baseline that is not policy-invariant: add this ÷ √(visits to the "
        "observation) to each reward.",
    )
    settings: Annotated[dict[str, object], BeforeValidator(lambda given: given or {})] = Field(
        None,
        validate_default=True,
        description="Arguments of the model's class, which replace the recipe's.",
    )

    def own_code(self) -> dict[str, str]:
        """Each part of the user's method, by its name. A callback that is built already is none."""
        given = {"wrapper": self.wrapper, "policy": self.policy not in NETWORKS and self.policy}
        given["callback"] = isinstance(self.callback, str) and self.callback
        return {key: _name_of(value) for key, value in given.items() if value}

    def wrap(self) -> Callable[[gym.Env], gym.Env] | None:
        return None if self.wrapper is None else _callable("wrapper", self.wrapper)

    def policy_class(self) -> Any:
        """None for one of llmguide's networks."""
        from stable_baselines3.common.policies import BasePolicy

        found = None if self.policy in NETWORKS else _callable("policy", self.policy)
        if found and not (isinstance(found, type) and issubclass(found, BasePolicy)):
            raise InputError(
                f"policy must be a subclass of one of SB3's, such as ActorCriticPolicy, and "
                f"{_name_of(self.policy)} is not."
            )
        return found

    def own_callbacks(self) -> list[BaseCallback]:
        from stable_baselines3.common.callbacks import BaseCallback

        named = isinstance(self.callback, str)
        made = _callable("callback", self.callback)() if named else self.callback
        found = made if isinstance(made, list) else [made] if made or named else []
        if named and not all(isinstance(each, BaseCallback) for each in found):
            raise InputError(
                f"{self.callback}() must give an SB3 callback or a list of them, not {made!r:.100}."
            )
        return found

    def check_own_code(self) -> None:
        """That it can be found, and is of the right kind. None of it is called."""
        self.wrap()
        self.policy_class()
        if isinstance(self.callback, str):
            _callable("callback", self.callback)


class LearnerKeywords(VectorKeywords, total=False):
    n_envs: int
    policy: str | type
    wrapper: str | Callable[[gym.Env], gym.Env] | None
    count_bonus: float
    settings: Mapping[str, object] | None


def _callable(name: str, given: object) -> Any:
    if not callable(found := attribute_of(given) if isinstance(given, str) else given):
        raise InputError(f"{name} must name a function or a class, and {given!r:.100} is neither.")
    return found


def _name_of(given: Any) -> str:
    if isinstance(given, str):
        return given.strip()
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"
