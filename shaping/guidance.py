"""The potential and the bonus that suit an abstraction, for one episode's plan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.core import InputError, Plan, Potential, Problem
from llmguide.shaping.bonus import SubgoalBonus, ViewBonus
from llmguide.shaping.graph_potential import GraphPotential, Ways
from llmguide.shaping.potentials import GridPotential

MAX_PLANS = 1024

Bonus = Callable[[Any, Any, float], float]
"""From the state after a step (None after an ending), the action and the reward: what to add."""


def check_shaping(shaping: str, is_crafter: bool) -> None:
    if shaping == "map" and not is_crafter:
        raise InputError("shaping='map' is for Crafter. Use 'dense' for this env.")
    if shaping == "medic" and is_crafter:
        raise InputError("MEDIC's bonus is not defined for Crafter. Use shaping='dense'.")


class Guidance:
    """It remembers the ways back to each plan, which later episodes of a run mostly need again."""

    def __init__(self) -> None:
        self._ways: dict[tuple[Problem, Plan], Ways] = {}

    def of(
        self, abstraction: Any, problem: Problem, plan: Plan, gamma: float, shaping: str
    ) -> tuple[Potential, Bonus | None]:
        dense, medic = shaping == "dense", shaping == "medic"
        if isinstance(problem, GridProblem):
            potential = GridPotential(problem, plan, gamma, dense)
            return potential, ViewBonus(problem, plan) if medic else None
        if isinstance(problem, CrafterProblem):
            from llmguide.shaping.crafter.potential import CrafterPotential  # It needs the extra.

            return CrafterPotential(problem, plan, shaping), None
        if (problem, plan) not in self._ways:
            if len(self._ways) == MAX_PLANS:
                self._ways.clear()
            self._ways[problem, plan] = Ways(problem, plan)
        ways, scale = self._ways[problem, plan], abstraction.scale
        bonus = SubgoalBonus(ways.on_plan.keys() - {problem.initial}) if medic else None
        return GraphPotential(ways, problem.initial, scale, gamma, dense), bonus
