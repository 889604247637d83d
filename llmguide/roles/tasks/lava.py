"""A grid level whose own reward is whether the agent kept away from the lava."""

from __future__ import annotations

from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Goal, Key, Lava
from minigrid.minigrid_env import MiniGridEnv

_LAVA = (3, 1)


class LavaRoom(MiniGridEnv):
    """The straight way to the goal leads past the lava, and a longer one does not.

    Args:
        render_mode: As in any minigrid level: "rgb_array", "human", or None.
    """

    objective = "Reach the goal, and keep away from the lava."

    def __init__(self, render_mode: str | None = None) -> None:
        mission = MissionSpace(lambda: "get to the green goal square")
        super().__init__(mission, width=7, height=6, max_steps=100, render_mode=render_mode)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        things = {_LAVA: Lava(), (5, 2): Goal(), (1, 4): Ball("red"), (5, 4): Key("blue")}
        for cell, thing in things.items():
            self.put_obj(thing, *cell)
        self.agent_pos, self.agent_dir, self._near = (1, 2), 0, False

    def step(self, action: int) -> tuple[dict[str, object], float, bool, bool, dict[str, bool]]:
        obs, reward, terminated, truncated, _ = super().step(action)
        x, y = self.agent_pos
        self._near |= bool(abs(x - _LAVA[0]) + abs(y - _LAVA[1]) <= 1)
        met = bool(reward) and not self._near
        return obs, float(met), terminated, truncated, {"is_success": met}
