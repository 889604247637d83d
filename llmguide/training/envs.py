"""The vector envs that a run trains and is evaluated in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType
from typing import Any, cast

from stable_baselines3.common.vec_env import VecEnv

from llmguide.abstractions.binding import abstraction_of
from llmguide.core import EnvSource, Learning, Planner, Record, Route
from llmguide.env_options import VectorOptions
from llmguide.envs.factory import vector_env
from llmguide.envs.plain import PlainVecEnv
from llmguide.envs.seeds import chosen_seed
from llmguide.envs.sources import create
from llmguide.family import family_named
from llmguide.training.normalisers import normalise_alike
from llmguide.training.own_wrapper import OwnWrapper, Wrap
from llmguide.training.spec import Role, RunSpec


@dataclass(frozen=True)
class ActingEnvs:
    """Makes the envs that a run's policy can act in, from changes to the run's options.

    They have the run's planner only for the sub-goal signal, a role only if it is a memory, and the
    user's wrapper only if the policy cannot act without it.
    """

    source: EnvSource
    options: VectorOptions
    planner: Planner | None
    role: Role | None
    wrap: Wrap | None
    training: VecEnv

    def __call__(self, planner: Planner | None = None, **changes: object) -> VecEnv:
        """With a `planner`, they have plans to measure by, if they have none already."""
        options = self.options.model_copy(update={"held_out": 0, **changes})
        venv = _wrapped(self.source, self.planner or planner, options, None, self.role, self.wrap)
        normalise_alike(venv, self.training)
        return venv


def training_envs(
    spec: RunSpec, options: VectorOptions, planner: Planner | None, wrap: Wrap | None
) -> tuple[VecEnv, ActingEnvs]:
    role, learned = spec.role, spec.learned
    venv = _wrapped(spec.env, planner, options, spec.seed, role, wrap, learned)
    if isinstance(made := getattr(venv, "abstraction", None), Route):
        made = made.frozen() if isinstance(made, Learning) else made
        options = options.model_copy(update={"abstraction": made})
    needed = wrap and venv.env_method("is_part_of_the_agent", indices=0)[0]
    return venv, ActingEnvs(
        _as_it_stands(spec.env),
        options,
        planner if options.subgoal_obs else None,
        role if role and role.policy_invariant else None,
        wrap if needed else None,
        venv,
    )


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


def _wrapped(
    source: EnvSource,
    planner: Planner | None,
    options: VectorOptions,
    seed: int | None,
    role: Role | None,
    wrap: Wrap | None,
    learned: Record | None = None,
) -> VecEnv:
    pays = hasattr(role, "caption")
    layers: list[Wrap] = [role.wrap] if role and pays else []
    layers += [partial(OwnWrapper, wrap=wrap)] if wrap else []
    if layers:
        options = options.model_copy(update={"compiled": False})
    venv: Any = vector_env(source, planner, options, seed, learned)
    for layer in layers:
        inner, venv = venv, PlainVecEnv([partial(layer, env) for env in venv.envs])
        venv.seed(chosen_seed(seed))
        venv.held_out = inner.held_out
    return cast(VecEnv, role.wrap(venv) if role and not pays else venv)


def hidden_state(source: EnvSource, options: VectorOptions, venv: VecEnv) -> list[str]:
    """What the shaping of `venv` reads that its agent does not see."""
    # A compiled env has no abstraction to show, and always uses its family's.
    abstraction = getattr(venv, "abstraction", None) or abstraction_of(create(source))
    return family_named(abstraction.family).hidden_state(abstraction, options.shaping)
