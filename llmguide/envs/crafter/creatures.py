"""How the compiled game's creatures act, appear and vanish. Each draw is in Crafter's order."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import DX, DY, SIDE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.envs.crafter.state import (
    CHUNK,
    CHUNKS,
    PLAYER,
    Game,
    add,
    below,
    chunk_of,
    is_free,
    occupy,
    remove,
    uniform,
)

_AWAKE_WITHIN, _RIPE_AFTER = 18, 300


@kernel
def hurt(scene: Scene, game: Game, who: int, harm: int) -> None:
    if who == PLAYER:
        scene["inventory"][c.HEALTH] = max(scene["inventory"][c.HEALTH] - harm, 0)
    else:
        game["health"][who] = max(game["health"][who] - harm, 0)


@kernel
def act(scene: Scene, game: Game, who: int) -> None:
    """A creature that has just died still takes this turn, on the spot."""
    kind = game["kind"][who]
    if _distance(scene, game, who) >= _AWAKE_WITHIN:
        return
    if kind >= c.ARROW:
        _fly(scene, game, who, kind - c.ARROW)
        return
    if kind >= c.PLANT:
        _grow(game, who)
    if not game["health"][who]:
        remove(game, who)
    if kind == c.ZOMBIE:
        _chase(scene, game, who)
    elif kind == c.SKELETON:
        _keep_off_and_shoot(scene, game, who)
    elif kind == c.COW and uniform(game) < 0.5:
        _wander(scene, game, who)


@kernel
def _distance(scene: Scene, game: Game, who: int) -> int:
    return abs(scene["x"] - game["x"][who]) + abs(scene["y"] - game["y"][who])


@kernel
def _toward(scene: Scene, game: Game, who: int, longer_way: bool) -> tuple[int, int]:
    dx, dy = scene["x"] - game["x"][who], scene["y"] - game["y"][who]
    return (np.sign(dx), 0) if (abs(dx) > abs(dy)) == longer_way else (0, np.sign(dy))


@kernel
def _shift(game: Game, who: int, x: int, y: int) -> None:
    game["occupant"][game["x"][who], game["y"][who]] = 0
    game["x"][who], game["y"][who] = x, y
    occupy(game, x, y, who)


@kernel
def _walk(scene: Scene, game: Game, who: int, dx: int, dy: int) -> bool:
    x, y = game["x"][who] + dx, game["y"][who] + dy
    free = is_free(scene, game, x, y)
    if free and game["kind"][who]:
        _shift(game, who, x, y)
    return free


@kernel
def _wander(scene: Scene, game: Game, who: int) -> None:
    way = below(game, 4)
    _walk(scene, game, who, DX[way], DY[way])


@kernel
def _chase(scene: Scene, game: Game, who: int) -> None:
    if _distance(scene, game, who) <= 8 and uniform(game) < 0.9:
        dx, dy = _toward(scene, game, who, uniform(game) < 0.8)
        _walk(scene, game, who, dx, dy)
    else:
        _wander(scene, game, who)
    if _distance(scene, game, who) <= 1:
        if not game["timer"][who]:
            hurt(scene, game, PLAYER, 7 if scene["sleeping"] else 2)
        game["timer"][who] = (game["timer"][who] + 5) % 6


@kernel
def _keep_off_and_shoot(scene: Scene, game: Game, who: int) -> None:
    game["timer"][who] = max(game["timer"][who] - 1, 0)
    away = _distance(scene, game, who)
    if away <= 3:
        dx, dy = _toward(scene, game, who, uniform(game) < 0.6)
        if _walk(scene, game, who, -dx, -dy):
            return
    if away <= 5 and uniform(game) < 0.5:
        dx, dy = _toward(scene, game, who, True)
        x, y = game["x"][who] + dx, game["y"][who] + dy
        if not game["timer"][who] and _lets_arrows_by(scene, x, y) and not game["occupant"][x, y]:
            add(game, c.ARROW + ((dx + 1) // 2 if dx else (dy + 5) // 2), x, y)
            game["timer"][who] = 4
    elif away <= 8 and uniform(game) < 0.3:
        dx, dy = _toward(scene, game, who, uniform(game) < 0.6)
        _walk(scene, game, who, dx, dy)
    elif uniform(game) < 0.2:
        _wander(scene, game, who)


@kernel
def _lets_arrows_by(scene: Scene, x: int, y: int) -> bool:
    material = scene["ground"][x, y] if inside(x, y) else 0
    return c.WALKABLE[material] or material in (c.WATER, c.LAVA)


@kernel
def _fly(scene: Scene, game: Game, who: int, way: int) -> None:
    x, y = game["x"][who] + DX[way], game["y"][who] + DY[way]
    if inside(x, y):
        if game["occupant"][x, y]:
            hurt(scene, game, game["occupant"][x, y], 2)
        elif _lets_arrows_by(scene, x, y):
            _shift(game, who, x, y)
            return
        elif scene["ground"][x, y] == c.TABLE or scene["ground"][x, y] == c.FURNACE:
            scene["ground"][x, y] = c.PATH
    remove(game, who)


@kernel
def _grow(game: Game, who: int) -> None:
    game["timer"][who] += 1
    game["kind"][who] = c.RIPE if game["timer"][who] > _RIPE_AFTER else c.PLANT
    for way in range(4):
        x, y = game["x"][who] + DX[way], game["y"][who] + DY[way]
        other = game["occupant"][x, y] if inside(x, y) else 0
        if other > 0 and game["kind"][other] < c.PLANT:
            game["health"][who] = 0


@kernel
def balance(scene: Scene, game: Game) -> None:
    """Bring the numbers in each chunk towards those that its ground and the daylight call for."""
    counts = np.zeros((CHUNKS * CHUNKS, len(c.LOOKS)), np.int64)
    for who in range(1, game["count"] + 1):
        counts[chunk_of(game["x"][who], game["y"][who]), game["kind"][who]] += 1
    zombies, cows = int(3.5 - 3 * scene["daylight"]), int(1.5 + scene["daylight"])
    # Kind, its ground and how much of that it needs, the least and the most of it, the distances
    # from the player at which it may appear and vanish, and the chances that it does.
    rules = (
        (c.ZOMBIE, c.GRASS, 50, zombies, zombies, 6, 0, 0.3, 0.4),
        (c.SKELETON, c.PATH, 6, 1, 2, 7, 7, 0.1, 0.1),
        (c.COW, c.GRASS, 30, 1, cows, 5, 5, 0.01, 0.1),
    )
    cells = np.empty(CHUNK * CHUNK, np.int64)
    for chunk in game["chunks"][: game["entered"]]:
        for kind, home, room, least, most, appears, vanishes, birth, death in rules:
            if counts[chunk, kind] < least:
                found = _cells(scene, game, chunk, home, 0, cells)
                if found >= room and uniform(game) < birth:
                    x, y = divmod(cells[below(game, found)], SIDE)
                    away = abs(scene["x"] - x) + abs(scene["y"] - y)
                    if away >= appears and not game["occupant"][x, y]:
                        add(game, kind, x, y)
            elif counts[chunk, kind] > most and uniform(game) < death:
                x, y = divmod(cells[below(game, _cells(scene, game, chunk, 0, kind, cells))], SIDE)
                if _distance(scene, game, game["occupant"][x, y]) >= vanishes:
                    remove(game, game["occupant"][x, y])


@kernel
def _cells(scene: Scene, game: Game, chunk: int, material: int, kind: int, out: np.ndarray) -> int:
    """List the cells of a chunk that hold `material`, or else `kind`, by position."""
    left, top, found = chunk // CHUNKS * CHUNK, chunk % CHUNKS * CHUNK, 0
    for x in range(left, min(left + CHUNK, SIDE)):
        for y in range(top, min(top + CHUNK, SIDE)):
            out[found] = x * SIDE + y
            if material:
                found += scene["ground"][x, y] == material
            else:
                who = game["occupant"][x, y]
                found += who > 0 and game["kind"][who] == kind
    return found
