"""Deterministic models of live envs, and the routes by which users give theirs."""

from __future__ import annotations

import sys
from typing import Any

import gymnasium as gym

from llmguide.abstractions.graph.drafted import FromModel
from llmguide.abstractions.graph.functions import FromFunctions
from llmguide.abstractions.graph.learned import FromRollouts
from llmguide.abstractions.graph.tables import from_table, has_table
from llmguide.abstractions.pddl.problem import read_pddl
from llmguide.abstractions.pddl.route import FromPddl
from llmguide.core import Abstraction, InputError, Route
from llmguide.inputs import attribute_of

__all__ = ["FromFunctions", "FromModel", "FromPddl", "FromRollouts", "abstraction_of", "read_pddl"]

RouteSpec = Route | str | None
"""What `abstraction=` takes: a route, "module:attribute", or None for the env's own."""

_ROUTES = """llmguide has no abstraction for {name}. It reads MiniGrid and BabyAI levels, and envs \
with a transition table `P`, by itself. For any other, pass abstraction= (--abstraction \
module:attribute) with one of these, from llmguide.abstractions:
  FromRollouts({features})  the shortest: name features, and the graph is learned
  FromFunctions(state, moves, goal)  three Python functions
  FromPddl(domain, goal, facts)  a PDDL domain, and the facts of an observation
  FromModel(description, facts, goal)  a language model drafts the operators"""


def abstraction_of(env: gym.Env, abstraction: RouteSpec = None, seed: int = 0) -> Any:
    """The abstraction that reads `env`. Call its `ground(obs)` after each reset.

    A route that learns from rollouts makes them in `env`, from `seed`.
    """
    return route_for(env, abstraction).bind(env, seed)


def route_for(env: gym.Env, abstraction: RouteSpec) -> Route:
    if not isinstance(env, gym.Env):
        raise InputError(f"Expected a gymnasium env, as from gym.make(id), not {env!r}.")
    given: Any = getattr(env.unwrapped, "abstraction", None)
    if abstraction is not None:
        given = attribute_of(abstraction) if isinstance(abstraction, str) else abstraction
        if isinstance(given, type) or not isinstance(given, Route):
            raise InputError(
                f"abstraction must be one of llmguide.abstractions' routes, such as "
                f"FromFunctions(...), or name one as module:attribute. It is {given!r}."
            )
    if isinstance(given, Route):
        return given
    if _is_grid(env) or has_table(env):
        return _BuiltIn()
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    features = '{"x": lambda obs: ...}' if is_dict else '{"x": 0, "speed": 1}'
    raise InputError(_ROUTES.format(name=name, features=features))


def _is_grid(env: gym.Env) -> bool:
    minigrid = sys.modules.get("minigrid.minigrid_env")
    return minigrid is not None and isinstance(env.unwrapped, minigrid.MiniGridEnv)


class _BuiltIn:
    def bind(self, env: gym.Env, seed: int) -> Abstraction:
        if not _is_grid(env):
            return from_table(env)
        from llmguide.abstractions.grid.reader import GridAbstraction  # numba is slow to import.

        return GridAbstraction(env.unwrapped)
