"""What shapes an env that was given `FromDescription`. No env is of this kind by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import gymnasium as gym

from llmguide.core import Abstraction, Plan, Potential, Problem
from llmguide.env_options import ShapingOptions
from llmguide.family import Family

if TYPE_CHECKING:
    from llmguide.abstractions.described.problem import DescribedProblem


class DescribedFamily(Family):
    name, title = "described", "FromDescription"

    def claims(self, env: gym.Env) -> bool:
        return False

    def potential(
        self, abstraction: Abstraction, problem: Problem, plan: Plan, options: ShapingOptions
    ) -> Potential:
        from llmguide.shaping.described.potential import DescribedPotential  # It needs numba.

        return DescribedPotential(cast("DescribedProblem", problem), options.shaping == "dense")

    def hidden_state(self, abstraction: Abstraction, shaping: str) -> list[str]:
        return ["the named variables", "their highest and lowest values in the episode"]
