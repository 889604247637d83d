"""`make` and `make_vec`."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from contextlib import closing
from functools import partial
from typing import Any, Unpack, cast

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from llmguide.abstractions.binding import abstraction_of, route_for
from llmguide.core import EnvSource, InputError, Record, Route
from llmguide.env_options import (
    HELD_OUT,
    N_ENVS,
    EnvKeywords,
    EnvOptions,
    ShapingOptions,
    VectorKeywords,
    VectorOptions,
)
from llmguide.envs.flat import flattened
from llmguide.envs.held_out import SkipHeldOut
from llmguide.envs.plain import PlainVecEnv
from llmguide.envs.seeds import chosen_seed
from llmguide.envs.slip import Slip
from llmguide.envs.sources import create, is_bare
from llmguide.family import family_of
from llmguide.models import DEFAULT_MODEL
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec
from llmguide.planners.guide import Guide, as_guide
from llmguide.shaping.masking import check_route
from llmguide.shaping.wrapper import ShapedEnv


@takes(EnvOptions)
def make(
    env_id: EnvSource, *, planner: PlannerSpec = DEFAULT_MODEL, **options: Unpack[EnvKeywords]
) -> gym.Env:
    """A shaped env with flat observations, ready for SB3's "MlpPolicy".

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        planner: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, `search`, `uniform`,
            an object from `make_planner`, or None for no shaping.
        **options: The shaping and env options in the manual, which `help()` lists too.
    """
    return _assemble(env_id, planner, EnvOptions.of(options))


@takes(VectorOptions)
def make_vec(
    env_id: EnvSource,
    n_envs: int = N_ENVS,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    seed: int | None = None,
    **options: Unpack[VectorKeywords],
) -> VecEnv:
    """Several of `make`'s envs as an SB3 `VecEnv`, with one planner between them.

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        n_envs: How many envs run side by side.
        planner: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, `search`, `uniform`,
            an object from `make_planner`, or None for no shaping.
        seed: Chooses the levels, whose own seeds are all 2**32 or more. Left out, it is random.
        **options: The shaping, env and vector options in the manual, which `help()` lists too.
    """
    return vector_env(env_id, planner, VectorOptions.of({**options, "n_envs": n_envs}), seed)


def vector_env(
    source: EnvSource,
    planner: PlannerSpec,
    options: VectorOptions,
    seed: int | None,
    learned: Record | None = None,
) -> VecEnv:
    """With `learned`, a costly abstraction is restored from that, and is not made again."""
    first = create(source, options.goal)
    guide, seed = as_guide(planner, options.max_unplanned), chosen_seed(seed)
    reason = _why_not_compiled(first, options, guide)
    if options.compiled and reason:
        raise InputError(f"This env cannot be compiled: {reason}. Leave out compiled=True.")
    family, count = family_of(first), options.held_out and max(options.held_out, HELD_OUT)
    skipped = family.spare_layouts(first, count) if count else ()
    venv: Any
    if reason or options.compiled is False:
        with closing(first):
            played = _task(first, options, skipped)
            if masked := options.masks == "abstraction":
                check_route(played, options.abstraction)
            needed = guide is not None or masked
            route = options.abstraction
            if learned is not None:
                route = cast(Any, route_for(played, route)).restore(played, learned)
            made = needed and abstraction_of(played, route, seed, options.success)
        # One that can be bound again is made once, and the envs share it.
        shared = made if isinstance(made, Route) else options.abstraction
        own = options.model_copy(update={"abstraction": shared})
        venv = PlainVecEnv([partial(_assemble, source, guide, own, skipped)] * options.n_envs)
    else:
        if guide is not None:
            family.check_shaping(options.shaping)
        venv = family.vector_env(first.unwrapped, options, guide)
        if skipped:
            venv.skip(skipped)
    venv.seed(seed)
    venv.held_out = count if skipped else 0
    return venv


def _why_not_compiled(env: gym.Env, options: VectorOptions, guide: Guide | None) -> str:
    if guide is not None and options.abstraction is not None:
        return "it has an abstraction of its own"
    if options.masks == "abstraction":
        return "it takes its masks from the abstraction"
    if options.success is not None:
        return "it has a success test of its own"
    if reason := family_of(env).why_not_compiled(env.unwrapped, options):
        return reason
    if not is_bare(env):
        return "it has a wrapper, or a patched method"
    if guide is None and options.subgoal_obs:
        return "subgoal_obs needs a planner"
    return "" if env.render_mode is None else "it has a render mode"


def _task(env: gym.Env, options: EnvOptions, skipped: Collection[Hashable]) -> gym.Env:
    env = SkipHeldOut(env, skipped) if skipped else env
    return Slip(env, options.slip) if options.slip else env


def _assemble(
    source: EnvSource,
    planner: PlannerSpec | Guide,
    options: EnvOptions,
    skipped: Collection[Hashable] = (),
) -> gym.Env:
    inner = TaskMonitor(_task(create(source), options, skipped))
    env = ShapedEnv(inner, planner, **dict(ShapingOptions.among(options)))
    if (encoded := family_of(env).encoder(env, options)) is not None:
        return encoded
    if (options.view, options.frames) != ("agent", 1):
        raise InputError("view and frames are for grid levels. Leave them out for this env.")
    return flattened(env) if options.flat else env


class TaskMonitor(Monitor, RecordConstructorArgs):
    """SB3's monitor, under the shaping, and in a form that `gym.make(env.spec)` can build again."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)
