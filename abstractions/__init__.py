"""Deterministic models of live envs."""

from __future__ import annotations

import gymnasium as gym
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.core import InputError

__all__ = ["abstraction_of"]


def abstraction_of(env: gym.Env) -> GridAbstraction:
    """The abstraction that reads `env`. Call its `ground()` after each reset."""
    if not isinstance(env, gym.Env):
        raise InputError(f"Expected a gymnasium env, as from gym.make(id), not {env!r}.")
    if not isinstance(env.unwrapped, MiniGridEnv):
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        raise InputError(
            f"llmguide has no abstraction for {name}. It reads MiniGrid and BabyAI levels and "
            "their subclasses: try MiniGrid-DoorKey-8x8-v0."
        )
    return GridAbstraction(env.unwrapped)
