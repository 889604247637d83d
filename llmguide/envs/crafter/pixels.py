"""Crafter's picture, from tiles that the package's own code has drawn once."""

from __future__ import annotations

from functools import cache, lru_cache
from types import SimpleNamespace

import numpy as np
from crafter import constants, engine

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y, Scene

_PLAYERS = ("player-left", "player-right", "player-up", "player-down", "player-sleep")
_COLUMNS, _ROWS = 2 * VIEW_X + 1, 2 * VIEW_Y + 1


def paint(scene: Scene, size: int, noise_seed: tuple[int, ...]) -> np.ndarray:
    """The night's noise comes from `noise_seed`, where Crafter takes it from the world's stream."""
    unit, lighting = size // _COLUMNS, _lighting()
    view = _surroundings(scene, VIEW_X, VIEW_Y, unit)
    if scene["daylight"] < 0.5:
        lighting._world = SimpleNamespace(random=np.random.default_rng(noise_seed))
    view = lighting._light(view, scene["daylight"])
    if scene["sleeping"]:
        view = lighting._sleep(view)
    canvas, border = np.zeros((size, size, 3), np.uint8), size % _COLUMNS // 2
    inner = canvas.swapaxes(0, 1)[border:, border:][: _COLUMNS * unit, : _COLUMNS * unit]
    inner[:, : _ROWS * unit] = view
    inner[:, _ROWS * unit :] = _items(tuple(scene["inventory"].tolist()), unit)
    return canvas


def map_picture(scene: Scene, reach: int) -> np.ndarray:
    """All within `reach` cells of the agent, by day."""
    return _surroundings(scene, reach, reach, 16).swapaxes(0, 1)


def _surroundings(scene: Scene, across: int, down: int, unit: int) -> np.ndarray:
    x, y, columns, rows = int(scene["x"]), int(scene["y"]), 2 * across + 1, 2 * down + 1
    left, top = max(x - across, 0), max(y - down, 0)
    seen = np.s_[left : min(x + across + 1, SIDE), top : min(y + down + 1, SIDE)]
    ground, looks = cells = np.zeros((2, columns, rows), np.uint8)
    width, height = scene["ground"][seen].shape
    shown = cells[:, left - x + across :, top - y + down :][:, :width, :height]
    shown[0], shown[1] = scene["ground"][seen], scene["looks"][seen]
    looks[across, down] = len(c.TEXTURES) + (4 if scene["sleeping"] else scene["facing"])
    return _tiles(unit)[ground, looks].swapaxes(1, 2).reshape(columns * unit, rows * unit, 3)


@cache
def _textures() -> engine.Textures:
    return engine.Textures(constants.root / "assets")


@cache
def _lighting() -> engine.LocalView:
    return engine.LocalView(SimpleNamespace(area=(SIDE, SIDE)), None, (_COLUMNS, _ROWS))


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
    return tiles


@lru_cache(256)
def _items(inventory: tuple[int, ...], unit: int) -> np.ndarray:
    view = engine.ItemView(_textures(), (_COLUMNS, _COLUMNS - _ROWS))
    return view(dict(zip(c.ITEMS, inventory, strict=True)), (unit, unit))
