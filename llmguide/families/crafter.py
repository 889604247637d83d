"""Crafter. Its code loads on first use, as it needs the extra of that name."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, cast

import gymnasium as gym

from llmguide.core import Abstraction, CountingPlanner, GoalTest, Plan, Potential, Problem
from llmguide.env_options import ShapingOptions, VectorOptions
from llmguide.envs.sources import is_bare
from llmguide.family import Family

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from llmguide.abstractions.crafter.problems import CrafterProblem
    from llmguide.envs.crafter.env import CrafterEnv

_HOME = "llmguide.envs.crafter.env"


class CrafterFamily(Family):
    name, title = "crafter", "Crafter"
    shapings = ("dense", "subgoals", "map", "none")

    def claims(self, env: gym.Env) -> bool:
        return _HOME in sys.modules and isinstance(env.unwrapped, sys.modules[_HOME].CrafterEnv)

    def abstraction(self, env: gym.Env) -> Abstraction:
        from llmguide.abstractions.crafter.reader import CrafterAbstraction

        return CrafterAbstraction(env.unwrapped)

    def potential(
        self, abstraction: Abstraction, problem: Problem, plan: Plan, options: ShapingOptions
    ) -> Potential:
        from llmguide.shaping.crafter.potential import CrafterPotential

        return CrafterPotential(cast("CrafterProblem", problem), plan, options.shaping)

    def hidden_state(self, abstraction: Abstraction, shaping: str) -> list[str]:
        ground = "the whole map" if shaping == "map" else "the part of the map seen so far"
        return [ground, "achievements", "creatures' wounds"]

    def goal_test(self, env: gym.Env) -> GoalTest:
        from llmguide.envs.crafter.env import AchievementGoal

        return AchievementGoal(cast("CrafterEnv", env.unwrapped))

    def spare_layouts(self, env: gym.Env, count: int) -> Collection[Hashable]:
        """There are 2**31 − 1 worlds, and each is known by its seed."""
        from llmguide.envs.crafter.worlds import world_seed

        if not is_bare(env):  # A wrapper may choose the worlds itself.
            env.reset(seed=1)
            if self.layout(env) != world_seed(1, 1):
                return ()
        return {world_seed(seed, 1) for seed in range(count)}

    def layout(self, env: gym.Env) -> Hashable:
        return cast("CrafterEnv", env.unwrapped).world

    def why_not_compiled(self, env: gym.Env, options: VectorOptions) -> str:
        if type(env).__module__ != _HOME:
            return "it is not Crafter, unchanged"
        plain = (options.slip, options.view, options.frames) == (0, "agent", 1)
        return "" if plain else "the compiled Crafter has no slip, view or frames"

    def vector_env(
        self, env: gym.Env, options: VectorOptions, guide: CountingPlanner | None
    ) -> VecEnv:
        from llmguide.envs.crafter.vector import CrafterVecEnv

        return CrafterVecEnv(cast("CrafterEnv", env), options, guide)
