"""Any other env. Its abstraction is a graph of states, from its transition table or the user."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, cast

import gymnasium as gym

from llmguide.abstractions.graph.goals import gymnasium_goal
from llmguide.abstractions.graph.observed import ObservedAbstraction
from llmguide.abstractions.graph.tables import from_table, has_table
from llmguide.core import (
    Abstraction,
    Action,
    Bonus,
    CheckedPlan,
    GoalTest,
    InputError,
    Plan,
    Potential,
    Problem,
    State,
)
from llmguide.env_options import ShapingOptions
from llmguide.family import NO_LEGAL_ACTIONS, Family
from llmguide.shaping.graph.flatness import flatness_of
from llmguide.shaping.graph.paths import paths_for
from llmguide.shaping.graph.repairs import Repairs


class GraphFamily(Family):
    name, title = "graph", "envs with a table or an abstraction of their own"
    shapings = ("dense", "subgoals", "medic", "none")

    def claims(self, env: gym.Env) -> bool:
        return True

    def abstraction(self, env: gym.Env) -> Abstraction | None:
        return from_table(env) if has_table(env) else None

    def potential(
        self, abstraction: Abstraction, problem: Problem, plan: Plan, options: ShapingOptions
    ) -> Potential:
        from llmguide.shaping.graph.potential import GraphPotential  # It needs numba.

        own = cast(ObservedAbstraction, abstraction)
        paths, dense = paths_for(own, problem, plan), options.shaping == "dense"
        flatness = flatness_of(own) if dense else None
        repairs = cast(Repairs | None, own.repairs) if isinstance(plan, CheckedPlan) else None
        start = problem.initial
        return GraphPotential(paths, start, own.scale, options.gamma, dense, flatness, repairs)

    def start_repairs(self, abstraction: Abstraction, guide: Any) -> None:
        own = cast(ObservedAbstraction, abstraction)
        if not own.listed:  # A table, or what play has seen, has no steps that never work.
            guide.repairs = own.repairs = guide.repairs or Repairs(guide.stats.refuted)

    def bonus(self, abstraction: Abstraction, problem: Problem, plan: Plan) -> Bonus:
        from llmguide.shaping.graph.bonus import SubgoalBonus

        paths = paths_for(cast(ObservedAbstraction, abstraction), problem, plan)
        return SubgoalBonus(paths.on_plan.keys() - {problem.initial})

    def legal_actions(
        self, abstraction: Abstraction, problem: Problem, state: State
    ) -> Collection[Action]:
        moves = tuple(problem.actions(state.state))
        actions = problem.refine(Plan(moves)) if hasattr(problem, "refine") else ()
        if moves and not actions and state.state == problem.initial:
            raise InputError(NO_LEGAL_ACTIONS)
        return actions

    def goal_test(self, env: gym.Env) -> GoalTest | None:
        return gymnasium_goal(env)

    def hidden_state(self, abstraction: Abstraction, shaping: str) -> list[str]:
        own = cast(ObservedAbstraction, abstraction)
        measured = shaping == "dense" and own.scale.distance is not None
        return [*own.hidden_state, *["whatever its distance function reads"] * measured]
