"""Crafter's picture, from tiles that the package's own code has drawn once.

A canvas is by channel, row and column, so that each loop runs along memory.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace

import numpy as np
from crafter import constants, engine

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y
from llmguide.abstractions.jit import kernel

_PLAYERS = ("player-left", "player-right", "player-up", "player-down", "player-sleep")
_COLUMNS, _ROWS = 2 * VIEW_X + 1, 2 * VIEW_Y + 1
_AWAKE, _ASLEEP = len(c.TEXTURES), len(c.TEXTURES) + 4
_NOISY_BELOW = 0.5


def paint(
    scenes: np.ndarray,
    which: np.ndarray,
    canvases: np.ndarray,
    noise_seed: Callable[[int], tuple[int, ...]],
) -> None:
    """Paint the scenes numbered `which`, each on the first three channels of its own canvas.

    The night's noise comes from `noise_seed` of that number, where Crafter takes it from the
    world's stream. The canvases' borders are left as they are.
    """
    unit = canvases.shape[-1] // _COLUMNS
    noise = np.empty((len(which), _ROWS * unit, _COLUMNS * unit))
    for at in (scenes["daylight"][which] < _NOISY_BELOW).nonzero()[0].tolist():
        random = np.random.default_rng(noise_seed(int(which[at])))
        noise[at] = random.uniform(32, 127, noise.shape[:0:-1]).T
    _paint(scenes, which, canvases, _tiles(unit), _items(unit), _vignette(unit), noise)


def map_picture(scene: c.Scene, reach: int) -> np.ndarray:
    """All within `reach` cells of the agent, by day."""
    tiles = _tiles(16)
    canvas = np.empty((3, *[(2 * reach + 1) * 16] * 2), np.uint8)
    _lay_surroundings(scene, reach, reach, tiles, canvas, 0)
    return canvas.transpose(1, 2, 0)


@kernel
def _paint(
    scenes: np.ndarray,
    which: np.ndarray,
    canvases: np.ndarray,
    tiles: np.ndarray,
    items: np.ndarray,
    vignette: np.ndarray,
    noise: np.ndarray,
) -> None:
    unit, border = tiles.shape[-1], canvases.shape[-1] % _COLUMNS // 2
    for at, index in enumerate(which):
        scene, canvas = scenes[index], canvases[index]
        _lay_surroundings(scene, VIEW_X, VIEW_Y, tiles, canvas, border)
        _light(canvas, border, scene["daylight"], vignette, noise[at])
        if scene["sleeping"]:
            _dim(canvas, border, _ROWS * unit, _COLUMNS * unit)
        for item, amount in enumerate(scene["inventory"]):
            top, left = (_ROWS + item // _COLUMNS) * unit, item % _COLUMNS * unit
            _lay(items[item, amount], canvas, border + top, border + left)


@kernel
def _lay_surroundings(
    scene: c.Scene, across: int, down: int, tiles: np.ndarray, canvas: np.ndarray, border: int
) -> None:
    unit = tiles.shape[-1]
    for row in range(2 * down + 1):
        for column in range(2 * across + 1):
            x, y, ground, look = scene["x"] + column - across, scene["y"] + row - down, 0, 0
            if inside(x, y):
                ground, look = scene["ground"][x, y], scene["looks"][x, y]
            if column == across and row == down:
                look = _ASLEEP if scene["sleeping"] else _AWAKE + scene["facing"]
            _lay(tiles[ground, look], canvas, border + row * unit, border + column * unit)


@kernel
def _lay(tile: np.ndarray, canvas: np.ndarray, top: int, left: int) -> None:
    """The indices are unsigned, since one that might be negative is checked at every pixel."""
    unit, first_y, first_x = np.uint64(tile.shape[-1]), np.uint64(top), np.uint64(left)
    for channel in range(3):
        for y in range(unit):
            for x in range(unit):
                canvas[channel, first_y + y, first_x + x] = tile[channel, y, x]


@kernel
def _light(
    canvas: np.ndarray, border: int, daylight: float, vignette: np.ndarray, noise: np.ndarray
) -> None:
    """The package's `LocalView._light`, with each operation rounded as it is there."""
    noisy, amount = daylight < _NOISY_BELOW, 2 * (0.5 - daylight)
    height, width = vignette.shape
    night, grey = np.empty((3, width), np.int32), np.empty(width, np.int32)
    for y in range(height):
        for channel in range(3):
            row = canvas[channel, border + y, border:]
            if noisy:
                for x in range(width):
                    mask = amount * vignette[y, x]
                    night[channel, x] = np.int32((1 - mask) * row[x] + mask * noise[y, x])
            else:
                for x in range(width):
                    night[channel, x] = row[x]
        for x in range(width):
            grey[x] = _grey(night[0, x], night[1, x], night[2, x])
        for channel, tint in enumerate((0, 16, 64)):
            row = canvas[channel, border + y, border:]
            for x in range(width):
                colour = np.float32(0.4) * np.float32(night[channel, x] - grey[x])
                faded = np.int32(np.float32(grey[x]) + colour)  # As PIL blends.
                row[x] = np.int32(daylight * row[x] + (1 - daylight) * (0.5 * faded + 0.5 * tint))


@kernel
def _dim(canvas: np.ndarray, border: int, height: int, width: int) -> None:
    """The package's `LocalView._sleep`."""
    for y in range(border, border + height):
        red, green, blue = canvas[0, y, border:], canvas[1, y, border:], canvas[2, y, border:]
        for x in range(width):
            half = _grey(red[x], green[x], blue[x]) >> 1
            red[x], green[x], blue[x] = half, half, half + 8


@kernel
def _grey(red: int, green: int, blue: int) -> int:
    """As PIL converts to the mode "L"."""
    return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16


@cache
def _textures() -> engine.Textures:
    return engine.Textures(constants.root / "assets")


@cache
def _vignette(unit: int) -> np.ndarray:
    view = engine.LocalView(SimpleNamespace(area=(SIDE, SIDE)), None, (_COLUMNS, _ROWS))
    return np.ascontiguousarray(view._vignette((_COLUMNS * unit, _ROWS * unit), 0.5).T)


@cache
def _tiles(unit: int) -> np.ndarray:
    """By material and look, with the player's looks last."""
    looks, size = (*c.TEXTURES, *_PLAYERS), (unit, unit)
    tiles = np.full((len(c.MATERIALS), len(looks), unit, unit, 3), 127, np.uint8)
    for material, row in zip(c.MATERIALS[1:], tiles[1:], strict=True):
        for look, tile in zip(looks, row, strict=True):
            engine._draw(tile, (0, 0), _textures().get(material, size))
            if look:
                engine._draw_alpha(tile, (0, 0), _textures().get(look, size))
    return np.ascontiguousarray(tiles.swapaxes(2, 4))


@cache
def _items(unit: int) -> np.ndarray:
    """By item and amount."""
    view = engine.ItemView(_textures(), (_COLUMNS, _COLUMNS - _ROWS))
    panels = [view(dict.fromkeys(c.ITEMS, n), (unit, unit)) for n in range(c.CAPS.max() + 1)]
    cut = np.reshape(panels, (len(panels), _COLUMNS, unit, -1, unit, 3)).transpose(3, 1, 0, 5, 4, 2)
    return np.ascontiguousarray(cut.reshape(-1, len(panels), 3, unit, unit))
