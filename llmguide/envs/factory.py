"""`make` and `make_vec`."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import FlattenObservation
from minigrid.minigrid_env import MiniGridEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from llmguide.abstractions.grid.missions import check_supported
from llmguide.core import InputError, whole
from llmguide.envs.compiled import CompiledVecEnv
from llmguide.envs.encoder import Encoder
from llmguide.envs.options import MAX_SEED, Options
from llmguide.envs.pool import training_seeds
from llmguide.envs.registry import EnvSource, create, is_stock_level
from llmguide.envs.slip import Slip
from llmguide.models import DEFAULT_MODEL
from llmguide.planners.factory import PlannerSpec
from llmguide.shaping.guide import Guide
from llmguide.shaping.wrapper import ShapedEnv, as_guide, check_goal

LEVELS = 10_000


def make(
    env_id: EnvSource,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = 0.99,
    slip: float = 0.0,
    goal: str | None = None,
    **options: Any,
) -> gym.Env:
    """A shaped env with flat observations, ready for SB3's "MlpPolicy".

    Args:
        env_id: A registered id, or a function that builds an env.
        slip: The chance that an action is replaced by a random one.
        **options: `shaping`, `subgoal_obs` and `max_unplanned`, as in `wrap`; `view`, which is
            "agent" or "full"; and `frames`, the number of observations that are stacked.
    """
    check_goal(goal)
    return _assemble(env_id, planner, Options.of(gamma=gamma, slip=slip, **options))


def make_vec(
    env_id: EnvSource,
    n_envs: int = 16,
    *,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = 0.99,
    slip: float = 0.0,
    goal: str | None = None,
    seed: int | None = None,
    levels: int = LEVELS,
    compiled: bool | None = None,
    **options: Any,
) -> VecEnv:
    """`n_envs` of `make`'s envs as an SB3 `VecEnv`, with one planner between them.

    Args:
        seed: Chooses the levels. Their own seeds are all 2**32 or more.
        levels: The size of the compiled env's pool. The plain path makes a new level each time.
        compiled: None compiles where that is possible, and True raises where it is not.
    """
    check_goal(goal)
    settings = Options.of(gamma=gamma, slip=slip, **options)
    n_envs, levels = whole("n_envs", n_envs, 1, 2**16), whole("levels", levels, 1, 10**6)
    first = create(env_id)
    guide = as_guide(planner, settings.max_unplanned)
    hindrance = _hindrance(first, settings, guide)
    venv: VecEnv
    if compiled and hindrance:
        raise InputError(f"This env cannot be compiled: {hindrance}. Leave out compiled=True.")
    if hindrance or compiled is False:
        first.close()
        venv = PlainVecEnv([partial(_assemble, env_id, guide, settings)] * n_envs)
    else:
        venv = CompiledVecEnv(first.unwrapped, n_envs, levels, settings, guide)
    venv.seed(seed)
    return venv


def _hindrance(env: gym.Env, options: Options, guide: Guide | None) -> str:
    if not is_stock_level(env):
        return "it is not one of minigrid's own levels, unchanged and unwrapped"
    if guide is None and options.subgoal_obs:
        return "subgoal_obs needs a planner"
    if env.render_mode is not None:
        return "it has a render mode"
    if getattr(env.unwrapped, "agent_view_size", 0) > 61:
        return "its view is over 61 cells wide"
    try:
        check_supported(env.unwrapped)
    except InputError as error:
        return str(error).rstrip(".")
    return ""


def _assemble(source: EnvSource, planner: PlannerSpec | Guide, options: Options) -> gym.Env:
    env = create(source)
    is_grid = isinstance(env.unwrapped, MiniGridEnv)
    if not is_grid and (options.view, options.frames) != ("agent", 1):
        raise InputError("view and frames are for grid levels. Leave them out for this env.")
    if options.slip:
        env = Slip(env, options.slip)
    env = ShapedEnv(
        TaskMonitor(env),
        planner,
        options.gamma,
        options.shaping,
        options.subgoal_obs,
        options.max_unplanned,
    )
    if is_grid:
        return Encoder(env, options.view, options.frames)
    nested = isinstance(env.observation_space, gym.spaces.Dict | gym.spaces.Tuple)
    return FlattenObservation(env) if nested else env


class TaskMonitor(Monitor, RecordConstructorArgs):
    """SB3's monitor, under the shaping, and in a form that `gym.make(env.spec)` can build again."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)


class PlainVecEnv(DummyVecEnv):
    """Seeded so that no two runs share levels, which they do under SB3's `seed + i`."""

    levels = None

    def __init__(self, builders: list[Any]) -> None:
        super().__init__(builders)
        for name in ("layout", "planning", "shaping_gamma"):
            if self.envs[0].has_wrapper_attr(name):
                setattr(self, name, self.envs[0].get_wrapper_attr(name))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seed = secrets.randbits(32) if seed is None else whole("seed", seed, 0, MAX_SEED)
        self._seeds = training_seeds(seed, self.num_envs).tolist()
        return self._seeds

    def hold_out(self) -> None:
        """At the next `reset`, env i starts on the level of seed i, which no run trains on."""
        self._seeds = list(range(self.num_envs))
