"""Finds an env's abstraction: the user's, the one that the env names, or its family's."""

from __future__ import annotations

import gymnasium as gym

from llmguide.abstractions.episodes import Flagged
from llmguide.core import Abstraction, InputError, Route, RouteSpec, SuccessSpec
from llmguide.family import family_of
from llmguide.inputs import attribute_of

_ROUTES = """llmguide has no abstraction for {name}. It reads MiniGrid and BabyAI levels, and envs \
with a transition table `P`, by itself. For any other, pass abstraction= (--abstraction \
module:attribute) with one of these, from llmguide.abstractions:
  FromDescription(sentence, names)  the shortest: it is guessed, and corrected in training
  FromRollouts({features})  name features, and the graph is learned from random play
  FromFunctions(state, moves, goal)  three Python functions
  FromPddl(domain, goal, facts)  a PDDL domain, and the facts of an observation
  FromModel(description, facts, goal)  a language model drafts the operators"""


def abstraction_of(
    env: gym.Env, abstraction: RouteSpec = None, seed: int = 0, success: SuccessSpec = None
) -> Abstraction:
    """The abstraction that reads `env`. Call its `ground(obs)` after each reset.

    Args:
        env: A gymnasium env.
        abstraction: An object such as `FromFunctions(...)`, or its name as "module:attribute".
            Left out, it is the env's own.
        seed: Of the rollouts that `FromRollouts` and `FromModel` make in `env`.
        success: As in `wrap`. It tells `FromRollouts` which of its rollouts reached the goal.
    """
    if (route := route_for(env, abstraction)) is not None:
        plays = success is not None and getattr(route, "costly", False)
        return route.bind(Flagged(env, success) if plays else env, seed)
    if (own := family_of(env.unwrapped).abstraction(env)) is not None:
        return own
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    features = '{"x": lambda obs: ...}' if is_dict else '{"x": 0, "speed": 1}'
    raise InputError(_ROUTES.format(name=name, features=features))


def free_abstraction(env: gym.Env, abstraction: RouteSpec = None) -> Abstraction | None:
    """`abstraction_of`, or None where making it would play the env or ask a model."""
    costly = getattr(route_for(env, abstraction), "costly", False)
    return None if costly else abstraction_of(env, abstraction)


def route_for(env: gym.Env, abstraction: RouteSpec) -> Route | None:
    if not isinstance(env, gym.Env):
        raise InputError(f"Expected a gymnasium env, as from gym.make(id), not {env!r}.")
    if abstraction is None:
        own = getattr(env.unwrapped, "abstraction", None)
        return own if isinstance(own, Route) else None
    given = attribute_of(abstraction) if isinstance(abstraction, str) else abstraction
    if isinstance(given, type) or not isinstance(given, Route):
        raise InputError(
            f"abstraction must be one of llmguide.abstractions' routes, such as "
            f"FromFunctions(...), or name one as module:attribute. It is {given!r}."
        )
    return given
