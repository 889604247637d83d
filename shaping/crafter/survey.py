"""How many actions away each kind of thing is, on the map or on the part that has been seen."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords, damage, inside
from llmguide.abstractions.crafter.scene import DX, DY, SIDE, Scene
from llmguide.abstractions.jit import kernel

REACH, FAR = 24, 255
"""Nothing is looked for beyond `REACH` actions."""

# A kind of target is a material, `CREATURE` plus a look, or one of the two below plus a set of
# stations, with 1 for a table and 2 for a furnace.
UNSEEN, CREATURE = 0, len(c.MATERIALS) - 1
STAND_BY = CREATURE + c.ARROW
GROUND_BY = STAND_BY + 4
KINDS = GROUND_BY + 4

AWAY, ACTION, X, Y = range(4)
"""The columns of a survey: the actions needed, the first of them or -1, and the target's cell."""


@kernel
def survey(scene: Scene, ground: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Dijkstra's search from the agent, through whatever its tools can clear.

    A target is reached once the agent faces it. A creature counts the blows that it still takes.
    """
    found = np.full((KINDS, 4), FAR, np.int64)
    stations = _stations(scene, ground)
    clears = np.zeros(len(c.MATERIALS), np.bool_)
    for material in range(1, len(clears)):
        if c.COLLECTS[material] >= 0 and c.LEAVES[material] != material:
            clears[material] = affords(scene, c.COLLECTS[material])
    away = np.full(SIDE * SIDE, FAR, np.uint8)
    facings = np.empty(SIDE * SIDE, np.uint8)  # A bit for each facing that a best way ends in.
    firsts = np.empty((SIDE * SIDE, 4), np.int8)
    queue = np.empty((4, 8 * REACH * REACH), np.int16)  # No move costs more than 3.
    lengths = np.zeros(4, np.int64)
    start = scene["x"] * SIDE + scene["y"]
    away[start], facings[start], queue[0, 0], lengths[0] = 0, 1 << scene["facing"], start, 1
    firsts[start] = -1
    blow = damage(scene)
    for spent in range(REACH):
        for entry in range(lengths[spent & 3]):
            cell = queue[spent & 3, entry]
            if away[cell] != spent:
                continue
            here_x, here_y, any_way = cell // SIDE, cell % SIDE, 0
            while not facings[cell] >> any_way & 1:
                any_way += 1
            by = stations[here_x, here_y]
            for wanted in range(1, by + 1):
                if by & wanted == wanted and spent < found[STAND_BY + wanted, AWAY]:
                    _note(found, STAND_BY + wanted, spent, firsts[cell, any_way], here_x, here_y)
            for way in range(4):
                x, y = here_x + DX[way], here_y + DY[way]
                if not inside(x, y):
                    continue
                material, look = ground[x, y], looks[x, y]
                turn = 1 - (facings[cell] >> way & 1)
                first = firsts[cell, any_way if turn else way]
                if first < 0 and turn:
                    first = c.LEFT + way
                kind, cost = np.int64(material), spent + turn
                if 0 < look < c.ARROW:
                    kind = CREATURE + look
                    cost += (scene["vigour"][x, y] - 1) // blow
                elif turn and (c.WALKABLE[material] or material == c.LAVA):
                    cost = FAR  # To turn towards it is to step on it.
                if cost < found[kind, AWAY]:
                    _note(found, kind, cost, first, x, y)
                if clears[material]:
                    cost, first = cost + 1, c.DO if first < 0 else first
                elif not c.WALKABLE[material] or c.PLANT <= look <= c.RIPE:
                    continue
                for wanted in range(by + 1):
                    better = cost < found[GROUND_BY + wanted, AWAY]
                    if better and by & wanted == wanted and not look:
                        _note(found, GROUND_BY + wanted, cost, first, x, y)
                cost, there = (cost if clears[material] else spent) + 1, x * SIDE + y
                if cost < away[there]:
                    away[there], facings[there] = cost, 0
                    queue[cost & 3, lengths[cost & 3]] = there
                    lengths[cost & 3] += 1
                if cost == away[there]:
                    facings[there] |= 1 << way
                    firsts[there, way] = (c.DO if look else c.LEFT + way) if first < 0 else first
        lengths[spent & 3] = 0
    return found


@kernel
def _note(found: np.ndarray, kind: int, away: int, action: int, x: int, y: int) -> None:
    found[kind, AWAY], found[kind, ACTION], found[kind, X], found[kind, Y] = away, action, x, y


@kernel
def _stations(scene: Scene, ground: np.ndarray) -> np.ndarray:
    """For each cell within reach, the set of stations that an agent there could use."""
    stations = np.zeros((SIDE, SIDE), np.uint8)
    for x in range(max(scene["x"] - REACH, 0), min(scene["x"] + REACH + 1, SIDE)):
        highest = 0
        for y in range(SIDE):
            highest = max(highest, ground[x, y])
        for y in range(SIDE if highest >= c.TABLE else 0):
            if ground[x, y] >= c.TABLE:
                for i in range(max(x - 1, 1), min(x + 2, SIDE)):
                    for j in range(max(y - 1, 1), min(y + 2, SIDE)):
                        stations[i, j] |= 1 + ground[x, y] - c.TABLE
    return stations
