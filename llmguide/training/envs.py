"""The vector envs that a run trains and is evaluated in."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import cast

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from llmguide.abstractions.binding import abstraction_of
from llmguide.core import EnvSource, Planner, Route
from llmguide.env_options import VectorOptions
from llmguide.envs.factory import vector_env
from llmguide.envs.plain import PlainVecEnv
from llmguide.envs.seeds import chosen_seed
from llmguide.envs.sources import create
from llmguide.family import family_named
from llmguide.training.spec import Role, RunSpec


def training_envs(
    spec: RunSpec, options: VectorOptions, planner: Planner | None
) -> tuple[VecEnv, Callable[..., VecEnv]]:
    """The run's own, and a function from changed options to others that its policy can act in.

    Those have a planner only for the sub-goal signal, and a role only if it is a memory.
    """
    role, source = spec.role, _as_it_stands(spec.env)
    venv = _with_role(role, spec.env, planner, options, spec.seed)
    if isinstance(made := getattr(venv, "abstraction", None), Route):
        options = options.model_copy(update={"abstraction": made})

    def acting_envs(**changes: object) -> VecEnv:
        return _with_role(
            role if role and role.policy_invariant else None,
            source,
            planner if options.subgoal_obs else None,
            options.model_copy(update={"held_out": 0, **changes}),
            None,
        )

    return venv, acting_envs


def _as_it_stands(source: EnvSource) -> EnvSource:
    """A lambda with its variables as they are now, so that a run is evaluated in its own env.

    One that was made in a loop would otherwise build the last env of the loop.
    """
    if not (isinstance(source, FunctionType) and source.__code__.co_name == "<lambda>"):
        return source
    cells = tuple(map(_copied, source.__closure__ or ()))
    twin = FunctionType(source.__code__, dict(source.__globals__), None, source.__defaults__, cells)
    twin.__kwdefaults__ = source.__kwdefaults__
    return twin


def _copied(cell: CellType) -> CellType:
    try:
        return CellType(cell.cell_contents)
    except ValueError:  # Its variable has no value yet.
        return cell


def _with_role(
    role: Role | None,
    source: EnvSource,
    planner: Planner | None,
    options: VectorOptions,
    seed: int | None,
) -> VecEnv:
    if role is None:
        return vector_env(source, planner, options, seed)
    if not hasattr(role, "caption"):
        return cast(VecEnv, role.wrap(cast(gym.Env, vector_env(source, planner, options, seed))))
    plain = vector_env(source, planner, options.model_copy(update={"compiled": False}), seed)
    venv = PlainVecEnv([partial(role.wrap, env) for env in cast(PlainVecEnv, plain).envs])
    venv.seed(chosen_seed(seed))
    venv.held_out = cast(PlainVecEnv, plain).held_out
    return venv


def hidden_state(source: EnvSource, options: VectorOptions, venv: VecEnv) -> list[str]:
    """What the shaping of `venv` reads that its agent does not see."""
    # A compiled env has no abstraction to show, and always uses its family's.
    abstraction = getattr(venv, "abstraction", None) or abstraction_of(create(source))
    return family_named(abstraction.family).hidden_state(abstraction, options.shaping)
