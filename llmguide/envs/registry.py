"""Finds an env by its id, and tells whether it is one that can be compiled."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.missions import check_generator
from llmguide.arguments import unknown
from llmguide.core import InputError, LLMGuideError
from llmguide.inputs import REFERENCE, attribute_of, module_of

EnvSource = str | Callable[[], gym.Env]
"""A registered id, or a function that builds an env. "module:name" is either, in that module."""


def create(source: EnvSource) -> gym.Env:
    if not isinstance(source, str):
        return _built(source, repr(source))
    name = {known.lower(): known for known in gym.registry}.get(source.strip().lower())
    if name is None:
        if not REFERENCE.fullmatch(source.strip()):
            raise unknown("env id", source, gym.registry)
        module, name = module_of(source)
        if hasattr(module, name) or not any(known.startswith(name) for known in gym.registry):
            return _built(attribute_of(source), source)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date", DeprecationWarning)
            env = gym.make(name, disable_env_checker=True)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise InputError(f"{source} cannot be built: {error}") from None
    check_generator(env.unwrapped)
    return env


def _built(builder: object, name: str) -> gym.Env:
    try:
        env = builder() if callable(builder) else None
    except LLMGuideError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be built: {type(error).__name__}: {error}") from error
    if not isinstance(env, gym.Env):
        raise InputError(
            f"Expected an env id, or a function that builds an env, not {name}. For an env that "
            "exists already, use llmguide.wrap."
        )
    return env


def _bare(env: gym.Env) -> gym.Env | None:
    """The env inside `gym.make`'s own wrappers, unless a method of it has been patched."""
    while type(env) in (OrderEnforcing, PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    methods = (name for name in dir(type(env)) if callable(getattr(type(env), name, None)))
    return None if any(name in vars(env) for name in methods) else env


def is_symbolic_crafter(env: gym.Env) -> bool:
    bare: Any = _bare(env)
    return type(bare).__module__ == "llmguide.envs.crafter.env" and bare.symbolic


def is_stock_level(env: gym.Env) -> bool:
    """False for any subclass, wrapper or patched method, whose dynamics may be other ones."""
    bare = _bare(env)
    if not (isinstance(bare, MiniGridEnv) and type(bare).__module__.startswith("minigrid.envs")):
        return False
    return all(
        getattr(getattr(base, name), "__module__", "").startswith(("minigrid.", "gymnasium."))
        for base in type(bare).__mro__
        for name in ("step", "reset", "gen_obs", "gen_obs_grid", "_reward")
        if name in vars(base)
    )
