"""A grid level in minigrid's own tiles, with a plan's way drawn on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from minigrid.core.grid import Grid
from minigrid.core.world_object import Ball, Floor, Wall, WorldObj
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.actions import ActionProblem, action_codes
from llmguide.abstractions.grid.mechanics import STOCK, Mechanics, bit
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import OPENED, World
from llmguide.core import Level, Plan, Potential, Problem
from llmguide.display.pictures import Pictures, figure_of, heat_on_map, map_axes
from llmguide.shaping.grid.potential import GridPotential
from llmguide.shaping.grid.subgoal_table import compile_subgoals

_TILE = 32
_WAY, _FAILED = "#56b4e9", "#d55e00"


class GridPictures(Pictures):
    def camera(self, env: gym.Env) -> Callable[[], np.ndarray]:
        return cast(MiniGridEnv, env.unwrapped).get_frame

    def mission(self, env: gym.Env, problem: Problem) -> str:
        return cast(MiniGridEnv, env.unwrapped).mission

    def subgoals(self, problem: Problem, plan: Plan) -> tuple[str, ...]:
        if plan.level == "subgoals":
            return plan.steps
        return compile_subgoals(cast(GridProblem, problem), plan)[1]

    def plan_figure(
        self, problem: Problem, steps: Sequence[str], level: Level, failed: bool
    ) -> Figure:
        return _way_figure(cast(GridProblem | ActionProblem, problem), steps, level, failed)

    def heat_figure(self, potential: Potential) -> Figure:
        own = cast(GridPotential, potential)
        world = own.state[0]
        picture = level_picture(world, getattr(own, "mechanics", STOCK))
        return heat_on_map(own.landscape(), picture, place(world, world["pose"] // 4))


def place(world: World, cell: int) -> tuple[int, int]:
    row, x = divmod(int(cell), int(world["stride"]))
    return x, row - 1


def level_picture(world: World, mechanics: Mechanics) -> np.ndarray:
    grid = Grid(int(world["width"]), int(world["height"]))
    for cell in np.flatnonzero(world["cells"][: world["size"]]).tolist():
        (x, y), code = place(world, cell), int(world["cells"][cell])
        if x < grid.width and 0 <= y < grid.height:
            own = (int(world[part][code - 1]) for part in ("kind", "colour", "state"))
            thing = WorldObj.decode(*(own if code > 0 else (*divmod(-code, 8), 0)))
            if bit(code - 1) & mechanics.fixtures:
                gone = bit(code - 1) & mechanics.gates and world["state"][code - 1] == OPENED
                thing = None if gone else mechanics.sprites.get((x, y), Floor("grey"))
            else:
                thing = mechanics.sprites.get(code - 1 if code > 0 else (x, y), thing)
            grid.set(x, y, _drawable(thing))
    return grid.render(_TILE, place(world, world["pose"] // 4), int(world["pose"]) % 4)


def _drawable(thing: WorldObj | None) -> WorldObj | None:
    """A user's object need not have a picture."""
    if thing is None or type(thing).render is not WorldObj.render:
        return thing
    return (Ball if thing.can_pickup() else Floor if thing.can_overlap() else Wall)(thing.color)


def _way_figure(
    problem: GridProblem | ActionProblem, steps: Sequence[str], level: Level, failed: bool
) -> Figure:
    """Each step's number is where it ends. A cross is where the next one `failed`."""
    world = problem.initial.world
    axes = map_axes(
        level_picture(world, problem.mechanics), int(world["width"]), int(world["height"])
    )
    way, ends = [place(world, world["pose"] // 4)], dict[tuple[int, int], list[str]]()
    for number, stretch in enumerate(_stretches(problem, steps, level), 1):
        way += stretch
        if level == "subgoals":
            ends.setdefault(way[-1], []).append(str(number))
    axes.plot(*zip(*way, strict=True), color=_WAY, linewidth=2.5, solid_capstyle="round")
    badge = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": _WAY}
    for (x, y), numbers in ends.items():
        axes.text(x, y, ",".join(numbers), ha="center", va="center", fontsize=8, bbox=badge)
    if failed:
        x, y = way[-1]
        axes.plot(x + 0.4, y - 0.4, "X", color=_FAILED, markeredgecolor="white", markersize=14)
    return figure_of(axes)


def _stretches(
    problem: GridProblem | ActionProblem, steps: Sequence[str], level: Level
) -> Iterator[list[tuple[int, int]]]:
    world, taken = problem.initial.world.copy(), 0
    for count in range(1, len(steps) + 1):
        start, stretch = Plan(tuple(steps[:count]), level), []
        actions = problem.refine(start) if isinstance(problem, GridProblem) else action_codes(start)
        for action in actions[taken:]:
            problem.mechanics.step(world, int(action))
            stretch.append(place(world, world["pose"] // 4))
        taken = len(actions)
        yield stretch
