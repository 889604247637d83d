"""Crafter. Its code loads on first use, as it needs the extra of that name."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, cast

import gymnasium as gym

from llmguide.core import Abstraction, CountingPlanner, Plan, Potential, Problem
from llmguide.env_options import ShapingOptions, VectorOptions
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

    def why_not_compiled(self, env: gym.Env, options: VectorOptions) -> str:
        if type(env).__module__ != _HOME or not cast("CrafterEnv", env).symbolic:
            return "it is not symbolic Crafter, unchanged"
        plain = (options.slip, options.view, options.frames) == (0, "agent", 1)
        return "" if plain else "the compiled Crafter has no slip, view or frames"

    def vector_env(
        self, env: gym.Env, options: VectorOptions, guide: CountingPlanner | None
    ) -> VecEnv:
        from llmguide.envs.crafter.vector import CrafterVecEnv

        return CrafterVecEnv(cast("CrafterEnv", env), options, guide)
