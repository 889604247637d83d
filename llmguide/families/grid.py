"""MiniGrid and BabyAI levels. Their code loads on first use, as it needs minigrid and numba."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, cast

import gymnasium as gym

from llmguide.core import (
    Abstraction,
    Bonus,
    CountingPlanner,
    GoalTest,
    Plan,
    Potential,
    Problem,
    State,
)
from llmguide.env_options import EnvOptions, ShapingOptions, VectorOptions
from llmguide.family import Family

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from llmguide.abstractions.grid.reader import GridAbstraction
    from llmguide.abstractions.grid.subgoals import GridProblem


class GridFamily(Family):
    name, title = "grid", "grid levels"
    shapings = ("dense", "subgoals", "medic", "none")
    slip_actions = 6  # minigrid's, less `done`.
    plans_in_bare_actions = True

    def claims(self, env: gym.Env) -> bool:
        minigrid = sys.modules.get("minigrid.minigrid_env")
        return minigrid is not None and isinstance(env.unwrapped, minigrid.MiniGridEnv)

    def check(self, env: gym.Env) -> None:
        from llmguide.abstractions.grid.missions import check_generator

        check_generator(env.unwrapped)

    def abstraction(self, env: gym.Env) -> Abstraction:
        from llmguide.abstractions.grid.reader import GridAbstraction

        return GridAbstraction(env)

    def potential(
        self, abstraction: Abstraction, problem: Problem, plan: Plan, options: ShapingOptions
    ) -> Potential:
        from llmguide.shaping.grid.own_potential import potential_of

        dense = options.shaping == "dense"
        return potential_of(cast("GridProblem", problem), plan, options.gamma, dense)

    def bonus(self, abstraction: Abstraction, problem: Problem, plan: Plan) -> Bonus:
        from llmguide.shaping.grid.bonus import ViewBonus

        return ViewBonus(
            cast("GridProblem", problem), plan, cast("GridAbstraction", abstraction).actions
        )

    def legal_actions(self, abstraction: Abstraction, problem: Problem, state: State) -> list[int]:
        from llmguide.abstractions.grid.actions import PosedSituation, action_codes

        exact = cast("GridProblem", problem).in_actions()
        steps = exact.actions(PosedSituation(state[0], exact.mechanics))
        legal, level = action_codes(Plan(tuple(steps))), cast("GridAbstraction", abstraction)
        return [action for action, own in level.actions.items() if own in legal]

    def hidden_state(self, abstraction: Abstraction, shaping: str) -> list[str]:
        if shaping == "medic":
            return ["the plan's views and actions"]
        return ["whole grid", "step count", "mission progress", "visited sub-goals"]

    def goal_test(self, env: gym.Env) -> GoalTest:
        from llmguide.abstractions.grid.goals import MissionGoal

        return MissionGoal(env.unwrapped)

    def spare_layouts(self, env: gym.Env, count: int) -> Collection[Hashable]:
        from llmguide.envs.grid.layouts import spare_layouts

        return spare_layouts(env, count)

    def layout(self, env: gym.Env) -> Hashable:
        from llmguide.envs.grid.layouts import layout_of

        return layout_of(env.unwrapped)

    def encoder(self, env: gym.Env, options: EnvOptions) -> gym.Env | None:
        from llmguide.envs.grid.encoder import encoded

        return encoded(env, options)

    def why_not_compiled(self, env: gym.Env, options: VectorOptions) -> str:
        from llmguide.envs.grid.limits import why_not_held

        if not _has_stock_dynamics(type(env)):
            return "it is not one of minigrid's own levels, unchanged"
        return why_not_held(env, insisted=bool(options.compiled))

    def vector_env(
        self, env: gym.Env, options: VectorOptions, guide: CountingPlanner | None
    ) -> VecEnv:
        from llmguide.envs.grid.vector import GridVecEnv

        return GridVecEnv(env, options, guide, self.slip_actions)


def _has_stock_dynamics(level: type) -> bool:
    """False for any subclass, and for a class with a patched method."""
    return level.__module__.startswith("minigrid.envs") and all(
        getattr(getattr(base, name), "__module__", "").startswith(("minigrid.", "gymnasium."))
        for base in level.__mro__
        for name in ("step", "reset", "gen_obs", "gen_obs_grid", "_reward")
        if name in vars(base)
    )
