"""How to be walled in: dig two cells deep, step back towards the door, and put a stone in it."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import DX, DY, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.survey import ACTIONS, AWAY, X, Y, clearable, note

_ROOM = 12
"""The most cells that a shelter has."""
_STONE, _WALL_UP = c.ITEMS.index("stone"), 1 << c.ACTIONS.index("place_stone")


@kernel
def walled_in(scene: Scene, progress: Scene, door_x: int, door_y: int) -> bool:
    """Whether the agent has a small room with no enemy in it, if the door's cell is blocked."""
    room, size, done = np.empty((_ROOM, 2), np.int64), 1, 0
    room[0, 0], room[0, 1] = scene["x"], scene["y"]
    while done < size:
        for way in range(4):
            x, y = room[done, 0] + DX[way], room[done, 1] + DY[way]
            new = not (_is_wall(progress, x, y) or (x == door_x and y == door_y))
            for cell in range(size):
                new &= room[cell, 0] != x or room[cell, 1] != y
            if new:
                if size == _ROOM or progress["looks"][x, y] in (c.ZOMBIE, c.SKELETON):
                    return False
                room[size, 0], room[size, 1] = x, y
                size += 1
        done += 1
    return True


@kernel
def find_shelter(
    scene: Scene, progress: Scene, cells: np.ndarray, ways: np.ndarray, row: int
) -> None:
    """Note the quickest way to be walled in. It ends at the next cell to enter or to block."""
    clears, facing, ground = clearable(scene), scene["facing"], progress["ground"]
    x, y, has_stone = scene["x"] + DX[facing], scene["y"] + DY[facing], scene["inventory"][_STONE]
    if has_stone and _is_free(progress, x, y) and walled_in(scene, progress, x, y):
        note(ways, row, 1, _WALL_UP, x, y)
        return
    for cell in range(len(cells)):
        if cells[cell, AWAY] + 4 > ways[row, AWAY]:
            return
        for way in range(4):
            dx, dy = DX[way], DY[way]
            for depth in range(1 if cell else 3):  # How far in the agent is already.
                x, y = cells[cell, X] - depth * dx, cells[cell, Y] - depth * dy
                digs = _digs(progress, clears, x, y, dx, dy)
                if digs < 0 or not (
                    has_stone or (digs and ground[x + 2 * dx, y + 2 * dy] == c.STONE)
                ):
                    continue
                if depth and not _is_free(progress, x, y):
                    continue
                away = cells[cell, AWAY] + 4 - depth + digs
                ahead = -1 if depth == 2 else 1
                x, y = cells[cell, X] + ahead * dx, cells[cell, Y] + ahead * dy
                first = 1 << c.LEFT + (way ^ (depth == 2))
                if cell:
                    away, first = away + 1, cells[cell, ACTIONS]
                elif clears[ground[x, y]]:
                    away, first = away + (way != facing), first if way != facing else 1 << c.DO
                note(ways, row, away, first, x, y)


@kernel
def _digs(progress: Scene, clears: np.ndarray, x: int, y: int, dx: int, dy: int) -> int:
    """How many of the two cells behind a door must be dug, or -1 if they make no room."""
    digs = 0
    for _ in range(2):
        x, y = x + dx, y + dy
        if not (inside(x, y) and _is_wall(progress, x + dy, y + dx)):
            return -1
        material = progress["ground"][x, y]
        if progress["looks"][x, y] or not (clears[material] or c.WALKABLE[material]):
            return -1
        if not _is_wall(progress, x - dy, y - dx):
            return -1
        digs += clears[material]
    return digs if _is_wall(progress, x + dx, y + dy) else -1


@kernel
def _is_free(progress: Scene, x: int, y: int) -> bool:
    return not (_is_wall(progress, x, y) or progress["looks"][x, y])


@kernel
def _is_wall(progress: Scene, x: int, y: int) -> bool:
    """A cell that has not been seen is taken to be open."""
    if not inside(x, y):
        return True
    return progress["ground"][x, y] > 0 and not c.WALKABLE[progress["ground"][x, y]]
