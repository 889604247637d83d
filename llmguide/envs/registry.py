"""Finds an env by its id, and tells whether it is minigrid's own."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.missions import check_generator
from llmguide.core import InputError, unknown

EnvSource = str | Callable[[], gym.Env]
"""A registered id, or a function that builds an env."""


def create(source: EnvSource) -> gym.Env:
    if not isinstance(source, str):
        env = source() if callable(source) else None
        if not isinstance(env, gym.Env):
            raise InputError(
                f"Expected an env id, or a function that builds an env, not {source!r}. For an env "
                "that exists already, use llmguide.wrap."
            )
        return env
    name = {known.lower(): known for known in gym.registry}.get(source.strip().lower())
    if name is None and not re.fullmatch(r"\w[\w.]*:[^:]+", source):  # gymnasium's "module:id".
        raise unknown("env id", source, gym.registry)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date", DeprecationWarning)
            env = gym.make(name or source, disable_env_checker=True)
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"{source} cannot be built: {error}") from None
    check_generator(env.unwrapped)
    return env


def is_stock_level(env: gym.Env) -> bool:
    """False for any subclass, wrapper or patched method, whose dynamics may be other ones."""
    while type(env) in (OrderEnforcing, PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    if not (isinstance(env, MiniGridEnv) and type(env).__module__.startswith("minigrid.envs")):
        return False
    methods = (name for name in dir(type(env)) if callable(getattr(type(env), name, None)))
    return not any(name in vars(env) for name in methods) and all(
        getattr(getattr(base, name), "__module__", "").startswith(("minigrid.", "gymnasium."))
        for base in type(env).__mro__
        for name in ("step", "reset", "gen_obs", "gen_obs_grid", "_reward")
        if name in vars(base)
    )
