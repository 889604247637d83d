"""What the pixels show, as a flat vector."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel

_MATERIALS = len(c.MATERIALS) - 1
_CELL = _MATERIALS + len(c.LOOKS) - 1
_CELLS = (2 * VIEW_X + 1) * (2 * VIEW_Y + 1) + 1
SYMBOLS = _CELLS * _CELL + int(c.CAPS.sum()) + 6


@kernel
def write_symbols(scenes: np.ndarray, index: int, out: np.ndarray) -> None:
    """The cells in view, the one faced, the inventory, the facing, sleep and the daylight.

    Each item has an input for every unit by which it differs from the start of the game.
    """
    scene = scenes[index]
    out[:SYMBOLS] = 0
    at = 0
    for x in range(scene["x"] - VIEW_X, scene["x"] + VIEW_X + 1):
        for y in range(scene["y"] - VIEW_Y, scene["y"] + VIEW_Y + 1):
            at = _cell(scene, x, y, out, at)
    facing = scene["facing"]
    at = _cell(scene, scene["x"] + c.DX[facing], scene["y"] + c.DY[facing], out, at)
    for item in range(len(c.CAPS)):
        out[at : at + abs(scene["inventory"][item] - c.INITIAL[item])] = 1
        at += c.CAPS[item]
    out[at + facing], out[at + 4], out[at + 5] = 1, scene["sleeping"], scene["daylight"]


@kernel
def _cell(scene: Scene, x: int, y: int, out: np.ndarray, at: int) -> int:
    if inside(x, y):
        out[at + scene["ground"][x, y] - 1] = 1
        if scene["looks"][x, y]:
            out[at + _MATERIALS + scene["looks"][x, y] - 1] = 1
    return at + _CELL
