"""The cells in which the agent is about to be hurt, and the way out of them."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import DX, DY, SIDE, VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.survey import ACTIONS, AWAY, X, Y, note

GRAVE = 4
"""The peril of a cell that the agent should leave at once."""
_IN_RANGE, _RANGE, _ARROW_AHEAD = 2, 5, 3
_WEAK = 5  # With more health than this, it is quicker to fight a zombie than to shun it.


@kernel
def perils_in_view(scene: Scene) -> tuple[np.ndarray, int]:
    """By cell, the detour that is worth taking round it, and the nearest zombie's distance."""
    perils, nearest = np.zeros((SIDE, SIDE), np.uint8), SIDE
    weak = scene["inventory"][c.HEALTH] <= _WEAK
    for x in range(max(scene["x"] - VIEW_X, 0), min(scene["x"] + VIEW_X + 1, SIDE)):
        for y in range(max(scene["y"] - VIEW_Y, 0), min(scene["y"] + VIEW_Y + 1, SIDE)):
            look = scene["looks"][x, y]
            if look == c.ZOMBIE:
                if _can_come(scene, x, y):
                    nearest = min(nearest, abs(x - scene["x"]) + abs(y - scene["y"]))
                    if weak:
                        _surround(perils, x, y)
            elif look == c.SKELETON:
                for way in range(4):
                    _line_of_fire(scene, perils, x, y, way, _RANGE, _IN_RANGE)
            elif look >= c.ARROW:
                _line_of_fire(scene, perils, x, y, look - c.ARROW, _ARROW_AHEAD, GRAVE)
    return perils, nearest


@kernel
def _can_come(scene: Scene, x: int, y: int) -> bool:
    """Zombies head straight for the agent, and never go round anything."""
    for longer_first in (True, False):
        i, j = x, y
        while i != scene["x"] or j != scene["y"]:
            dx, dy = np.sign(scene["x"] - i), np.sign(scene["y"] - j)
            along = dx and c.WALKABLE[scene["ground"][i + dx, j]]
            across = dy and c.WALKABLE[scene["ground"][i, j + dy]]
            if along and (longer_first or not across):
                i += dx
            elif across:
                j += dy
            else:
                break
        if i == scene["x"] and j == scene["y"]:
            return True
    return False


@kernel
def _surround(perils: np.ndarray, x: int, y: int) -> None:
    """A zombie steps and strikes in one turn, so it reaches two cells."""
    for i in range(x - 2, x + 3):
        for j in range(y - 2, y + 3):
            if inside(i, j) and abs(i - x) + abs(j - y) <= 2:
                perils[i, j] = GRAVE


@kernel
def _line_of_fire(
    scene: Scene, perils: np.ndarray, x: int, y: int, way: int, length: int, peril: int
) -> None:
    for _ in range(length):
        x, y = x + DX[way], y + DY[way]
        if abs(x - scene["x"]) > VIEW_X or abs(y - scene["y"]) > VIEW_Y or not inside(x, y):
            return
        perils[x, y], material = max(perils[x, y], peril), scene["ground"][x, y]
        if not (c.WALKABLE[material] or material in (c.WATER, c.LAVA)):
            return


@kernel
def find_escape(perils: np.ndarray, cells: np.ndarray, ways: np.ndarray, row: int) -> None:
    """Note the way to the nearest cell that is out of grave peril."""
    for cell in range(1, len(cells)):
        if perils[cells[cell, X], cells[cell, Y]] < GRAVE:
            note(ways, row, cells[cell, AWAY], cells[cell, ACTIONS], cells[cell, X], cells[cell, Y])
