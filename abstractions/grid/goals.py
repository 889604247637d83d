"""Whether a live minigrid level holds its mission to be done."""

from __future__ import annotations

from minigrid.core.grid import Grid
from minigrid.envs import PlaygroundEnv
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.progress import rules_of
from llmguide.core import GoalTest, Observation

FROM_MISSION = "the level's mission"


class _NotedReward:
    """Stands in for one level's `_reward`, and notes the grid and the step of its last call."""

    def __init__(self, level: MiniGridEnv) -> None:
        self._level, self._own = level, vars(level).get("_reward")
        self.grid: Grid | None = None
        self.step = -1

    def __call__(self) -> float:
        level = self._level
        self.grid, self.step = level.grid, level.step_count
        return self._own() if self._own else type(level)._reward(level)


class MissionGoal(GoalTest):
    """minigrid's levels call `_reward` for a success alone, and keep no other record of it.

    So that call is watched, whatever it pays and whatever is added later. BabyAI's verifier cannot
    be asked instead, since asking changes it. A user's own level that has neither one of minigrid's
    missions, nor a goal square, nor a declared goal may end in any way, so its success is unknown.

    A level with a declared goal need not call `_reward`, and on a goal square that call is
    minigrid's, which knows nothing of that goal.
    """

    source = FROM_MISSION

    def __init__(self, level: MiniGridEnv) -> None:
        if not isinstance(vars(level).get("_reward"), _NotedReward):
            level._reward = _NotedReward(level)
        stock = any(kind.__module__.startswith("minigrid.envs") for kind in type(level).__mro__)
        self._level, self.always_knows = level, stock and not isinstance(level, PlaygroundEnv)
        self._knows = self.always_knows

    def reset(self, obs: Observation) -> None:
        cells = self._level.grid.grid
        self._knows = self.always_knows or any(cell and cell.type == "goal" for cell in cells)

    def reached(self, obs: Observation, terminated: bool) -> bool | None:
        level = self._level
        noted = level._reward
        paid = terminated and noted.grid is level.grid and noted.step == level.step_count
        if (rules := rules_of(level)) and rules.steps:
            on_square = paid and getattr(level.grid.get(*level.agent_pos), "type", "") == "goal"
            return (terminated and rules.met_at == level.step_count) or (paid and not on_square)
        return paid if self._knows else None
