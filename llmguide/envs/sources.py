"""Finds an env by its id."""

from __future__ import annotations

import warnings

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from llmguide import registry
from llmguide.arguments import unknown
from llmguide.core import EnvSource, InputError, LLMGuideError
from llmguide.family import family_of
from llmguide.inputs import REFERENCE, attribute_of, module_of
from llmguide.shaping.wrapper import set_goal

# So that their ids are known, to a function of the user's too.
for _package in registry.ENV_PACKAGES:
    registry.load(_package)
SHIPPED = frozenset(gym.registry)
"""The ids that are known before any module that the user names is imported."""


def create(source: EnvSource, goal: str | None = None) -> gym.Env:
    env = _named(source) if isinstance(source, str) else _built(source, repr(source))
    set_goal(env, goal)
    return env


def _named(source: str) -> gym.Env:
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
    family_of(env).check(env)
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


def is_bare(env: gym.Env) -> bool:
    """Whether it has no wrapper but `gym.make`'s own, and no patched method."""
    while type(env) in (OrderEnforcing, PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    methods = (name for name in dir(type(env)) if callable(getattr(type(env), name, None)))
    return env is env.unwrapped and not any(name in vars(env) for name in methods)
