"""`make` and `make_vec`."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from minigrid.minigrid_env import MiniGridEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from llmguide.abstractions import RouteSpec, abstraction_of
from llmguide.abstractions.grid.missions import check_supported
from llmguide.arguments import set_goal, whole
from llmguide.core import InputError, Route
from llmguide.envs.compiled import CompiledVecEnv
from llmguide.envs.encoder import Encoder
from llmguide.envs.flat import flattened
from llmguide.envs.options import Options, chosen_seed
from llmguide.envs.plain import PlainVecEnv
from llmguide.envs.registry import EnvSource, create, is_stock_level, is_symbolic_crafter
from llmguide.envs.slip import Slip
from llmguide.models import DEFAULT_MODEL
from llmguide.planners.factory import PlannerSpec
from llmguide.shaping.guidance import check_shaping
from llmguide.shaping.guide import Guide
from llmguide.shaping.wrapper import ShapedEnv, as_guide

LEVELS = 10_000


def make(
    env_id: EnvSource,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = 0.99,
    slip: float = 0.0,
    abstraction: RouteSpec = None,
    goal: str | None = None,
    **options: Any,
) -> gym.Env:
    """A shaped env with flat observations, ready for SB3's "MlpPolicy".

    Args:
        env_id: A registered id, a function that builds an env, or its name as "module:attribute".
        slip: The chance that an action is replaced by a random one.
        abstraction: As in `wrap`.
        goal: As in `wrap`.
        **options: `shaping`, `subgoal_obs` and `max_unplanned`, as in `wrap`; `view`, which is
            "agent" or "full"; and `frames`, the number of observations that are stacked.
    """
    settings = Options.of(gamma=gamma, slip=slip, goal=goal, **options)
    return _assemble(env_id, planner, settings, abstraction)


def make_vec(
    env_id: EnvSource,
    n_envs: int = 16,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = 0.99,
    slip: float = 0.0,
    abstraction: RouteSpec = None,
    goal: str | None = None,
    seed: int | None = None,
    levels: int = LEVELS,
    compiled: bool | None = None,
    **options: Any,
) -> VecEnv:
    """`n_envs` of `make`'s envs as an SB3 `VecEnv`, with one planner between them.

    Args:
        seed: Chooses the levels. Their own seeds are all 2**32 or more.
        levels: The size of the compiled grid env's pool. The others make a new level each time.
        compiled: None compiles where that is possible, and True raises where it is not.
    """
    settings = Options.of(gamma=gamma, slip=slip, goal=goal, **options)
    n_envs, levels = whole("n_envs", n_envs, 1, 2**16), whole("levels", levels, 1, 10**6)
    first = create(env_id)
    set_goal(first, goal)
    guide = as_guide(planner, settings.max_unplanned)
    seed = chosen_seed(seed)
    own = guide is not None and abstraction is not None
    hindrance = "it has an abstraction of its own" if own else _hindrance(first, settings, guide)
    venv: VecEnv
    if compiled and hindrance:
        raise InputError(f"This env cannot be compiled: {hindrance}. Leave out compiled=True.")
    if hindrance or compiled is False:
        with closing(first):
            shared = guide and abstraction_of(_slipping(first, settings), abstraction, seed)
        shared = shared if isinstance(shared, Route) else None
        venv = PlainVecEnv([partial(_assemble, env_id, guide, settings, shared)] * n_envs)
        venv.abstraction = shared  # type: ignore[attr-defined]
    else:
        venv = _compiled(first.unwrapped, n_envs, levels, settings, guide)
    venv.seed(seed)
    return venv


def _compiled(env: Any, n_envs: int, levels: int, options: Options, guide: Guide | None) -> VecEnv:
    is_grid = isinstance(env, MiniGridEnv)
    if guide is not None:
        check_shaping(options.shaping, not is_grid)
    if is_grid:
        return CompiledVecEnv(env, n_envs, levels, options, guide)
    from llmguide.envs.crafter.vector import CrafterVecEnv  # It needs the extra.

    return CrafterVecEnv(env, n_envs, options, guide)


def _hindrance(env: gym.Env, options: Options, guide: Guide | None) -> str:
    if not (is_stock_level(env) or is_symbolic_crafter(env)):
        return "it is not a minigrid level or symbolic Crafter, unchanged and unwrapped"
    if guide is None and options.subgoal_obs:
        return "subgoal_obs needs a planner"
    if env.render_mode is not None:
        return "it has a render mode"
    if is_symbolic_crafter(env):
        plain = (options.slip, options.view, options.frames) == (0, "agent", 1)
        return "" if plain else "the compiled Crafter has no slip, view or frames"
    if getattr(env.unwrapped, "agent_view_size", 0) > 61:
        return "its view is over 61 cells wide"
    try:
        check_supported(env.unwrapped)
    except InputError as error:
        return str(error).rstrip(".")
    return ""


def _slipping(env: gym.Env, options: Options) -> gym.Env:
    return Slip(env, options.slip) if options.slip else env


def _assemble(
    source: EnvSource, planner: PlannerSpec | Guide, options: Options, abstraction: RouteSpec
) -> gym.Env:
    env = create(source)
    is_grid = isinstance(env.unwrapped, MiniGridEnv)
    if not is_grid and (options.view, options.frames) != ("agent", 1):
        raise InputError("view and frames are for grid levels. Leave them out for this env.")
    env = ShapedEnv(
        TaskMonitor(_slipping(env, options)),
        planner,
        options.gamma,
        options.shaping,
        options.subgoal_obs,
        options.max_unplanned,
        abstraction,
        options.goal,
    )
    return Encoder(env, options.view, options.frames) if is_grid else flattened(env)


class TaskMonitor(Monitor, RecordConstructorArgs):
    """SB3's monitor, under the shaping, and in a form that `gym.make(env.spec)` can build again."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)
