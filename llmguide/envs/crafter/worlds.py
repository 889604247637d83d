"""Makes the worlds that Crafter makes, from the same noise and the same random draws."""

from __future__ import annotations

import math

import numpy as np
from opensimplex.internals import _init, _noise3

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.envs.crafter.state import PLAYER, Game, add, occupy, sweep_up, uniform

_MIDDLE, _TUNNEL = SIDE // 2, 255

Noise = tuple[np.ndarray, np.ndarray]


def world_seed(seed: int, episode: int) -> int:
    """Of `crafter.Env(seed=seed)`, whose episodes count from 1."""
    return hash((seed, episode)) % (2**31 - 1)


def generate(random: np.random.RandomState, scenes: np.ndarray, games: np.ndarray) -> None:
    """Start a game in arrays of one record each. It takes over the stream of `random`."""
    noise = _init(int(random.randint(0, 2**31 - 1)))
    _, games["key"], games["used"], *_ = random.get_state()
    _generate(scenes[0], games[0], noise)


@kernel
def daylight(step: int) -> float:
    return 1 - abs(math.cos(math.pi * (step / 300 % 1 + 0.3))) ** 3.0


@kernel
def _generate(scene: Scene, game: Game, noise: Noise) -> None:
    scene["inventory"][:], scene["achievements"][:] = c.INITIAL, 0
    scene["x"] = scene["y"] = _MIDDLE
    scene["facing"], scene["sleeping"], scene["daylight"] = 3, 0, daylight(0)
    game["count"] = game["entered"] = game["chunk_bits"] = game["step"] = 0
    game["hunger"] = game["thirst"] = game["fatigue"] = game["recovery"] = 0
    game["felt_health"] = c.INITIAL[c.HEALTH]
    game["occupant"].fill(0)
    occupy(game, _MIDDLE, _MIDDLE, PLAYER)
    ground = scene["ground"]
    for x in range(SIDE):
        for y in range(SIDE):
            ground[x, y] = _material(game, noise, x, y)
    for x in range(SIDE):
        for y in range(SIDE):
            tunnel = ground[x, y] == _TUNNEL
            if tunnel:
                ground[x, y] = c.PATH
            if c.WALKABLE[ground[x, y]]:
                away = math.sqrt((x - _MIDDLE) ** 2 + (y - _MIDDLE) ** 2)
                if away > 3 and ground[x, y] == c.GRASS and uniform(game) > 0.985:
                    add(game, c.COW, x, y)
                elif away > 10 and uniform(game) > 0.993:
                    add(game, c.ZOMBIE, x, y)
                elif tunnel and uniform(game) > 0.95:
                    add(game, c.SKELETON, x, y)
    sweep_up(scene, game)


@kernel
def _layer(noise: Noise, x: float, y: float, layer: int, size: int) -> float:
    return _noise3(x / size, y / size, float(layer), noise[0], noise[1])


@kernel
def _material(game: Game, noise: Noise, x: float, y: float) -> int:
    x, y = float(x), float(y)
    clearing = 4 - math.sqrt((x - _MIDDLE) ** 2 + (y - _MIDDLE) ** 2)
    clearing = 1 / (1 + math.exp(-(clearing + 2 * _layer(noise, x, y, 8, 3))))
    if clearing > 0.5:
        return c.GRASS
    wet = _layer(noise, x, y, 3, 15) + 0.15 * _layer(noise, x, y, 3, 5) + 0.1 - 2 * clearing
    height = (_layer(noise, x, y, 0, 15) + 0.3 * _layer(noise, x, y, 0, 5)) / 1.3
    height -= 4 * clearing + 0.3 * wet
    if height > 0.15:
        return _rock(game, noise, x, y, height)
    if 0.25 < wet <= 0.35 and _layer(noise, x, y, 4, 9) > -0.2:
        return c.SAND
    if wet > 0.3:
        return c.WATER
    return c.WOODS if _layer(noise, x, y, 5, 7) > 0 and uniform(game) > 0.8 else c.GRASS


@kernel
def _rock(game: Game, noise: Noise, x: float, y: float, height: float) -> int:
    if height > 0.3 and _layer(noise, x, y, 6, 7) > 0.15:
        return c.PATH
    if _layer(noise, 2 * x, y / 5, 7, 3) > 0.4 or _layer(noise, x / 5, 2 * y, 7, 3) > 0.4:
        return _TUNNEL
    if _layer(noise, x, y, 1, 8) > 0 and uniform(game) > 0.85:
        return c.COAL
    if _layer(noise, x, y, 2, 6) > 0.4 and uniform(game) > 0.75:
        return c.IRON
    if height > 0.18 and uniform(game) > 0.994:
        return c.DIAMOND
    return c.LAVA if height > 0.3 and _layer(noise, x, y, 6, 5) > 0.35 else c.STONE
