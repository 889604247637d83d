"""How many actions away each kind of thing is, on the remembered map."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords, damage, inside
from llmguide.abstractions.crafter.scene import DX, DY, SIDE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.memory import CREATURE

FAR = 255

# A kind of target is a kind of thing, or one of the two below plus a set of stations, with 1 for
# a table and 2 for a furnace.
STAND_BY = CREATURE + c.ARROW
GROUND_BY = STAND_BY + 4
KINDS = GROUND_BY + 4

AWAY, ACTIONS, X, Y = range(4)
"""The columns of a way: the actions needed, a bit for each that may come first, and its end."""

ARRIVED = 1
"""In place of the first actions, where none is needed."""

_BUCKETS = 16  # More than any move costs.


@kernel
def survey(
    scene: Scene, progress: Scene, perils: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """The way to each kind of target, and those to all cells within `reach`, nearest first.

    It is Dijkstra's search, through whatever the agent's tools can clear. A target is reached once
    the agent faces it. A creature counts the blows that it still takes, and a cell its peril.
    """
    ground, looks = progress["ground"], progress["looks"]
    found, cells = np.full((KINDS, 4), FAR, np.int16), np.empty((SIDE * SIDE, 4), np.int16)
    stations, clears, blow = _stations(scene, progress), clearable(scene), damage(scene)
    away = np.full(SIDE * SIDE, FAR, np.uint8)
    firsts = np.empty((SIDE * SIDE, 4), np.uint8)  # Of the best ways, by the facing they end in.
    queue, lengths = np.empty((_BUCKETS, SIDE * SIDE), np.int16), np.zeros(_BUCKETS, np.int64)
    start, count = scene["x"] * SIDE + scene["y"], 0
    away[start], queue[0, 0], lengths[0] = 0, start, 1
    for way in range(4):
        firsts[start, way] = ARRIVED * (way == scene["facing"])
    for spent in range(reach):
        for entry in range(lengths[spent % _BUCKETS]):
            cell = queue[spent % _BUCKETS, entry]
            if away[cell] != spent:
                continue
            here_x, here_y = cell // SIDE, cell % SIDE
            any_way = firsts[cell, 0] | firsts[cell, 1] | firsts[cell, 2] | firsts[cell, 3]
            cells[count, AWAY], cells[count, ACTIONS] = spent, any_way
            cells[count, X], cells[count, Y] = here_x, here_y
            count += 1
            by = stations[here_x, here_y]
            for wanted in range(1, by + 1):
                if by & wanted == wanted and spent <= found[STAND_BY + wanted, AWAY]:
                    note(found, STAND_BY + wanted, spent, any_way, here_x, here_y)
            for way in range(4):
                x, y = here_x + DX[way], here_y + DY[way]
                if not (inside(x, y) and ground[x, y]):
                    continue
                material, look, move = ground[x, y], looks[x, y], 1 << c.LEFT + way
                turn = int(not firsts[cell, way])
                first = np.int64(firsts[cell, way] or (any_way if spent else move))
                kind, cost = np.int64(material), spent + turn
                if 0 < look < c.ARROW:
                    kind = CREATURE + look
                    cost += (progress["vigour"][x, y] - 1) // blow
                elif turn and (c.WALKABLE[material] or material == c.LAVA):
                    cost = FAR  # To turn towards it is to step on it.
                if cost <= found[kind, AWAY] and cost < FAR:
                    note(found, kind, cost, first, x, y)
                blocked = clears[material] or 0 < look < c.PLANT
                if c.PLANT <= look <= c.RIPE or not (clears[material] or c.WALKABLE[material]):
                    continue
                if blocked:
                    cost, first = cost + 1, np.int64(1 << c.DO) if first == ARRIVED else first
                for wanted in range(by + 1 if cost < FAR and not look else 0):
                    if by & wanted == wanted and cost <= found[GROUND_BY + wanted, AWAY]:
                        note(found, GROUND_BY + wanted, cost, first, x, y)
                if not blocked:
                    cost, first = spent, np.int64(any_way if spent else move)
                cost, there = cost + 1 + perils[x, y], x * SIDE + y
                if cost < away[there]:
                    away[there] = cost
                    for each in range(4):
                        firsts[there, each] = 0
                    queue[cost % _BUCKETS, lengths[cost % _BUCKETS]] = there
                    lengths[cost % _BUCKETS] += 1
                if cost == away[there]:
                    firsts[there, way] |= first
        lengths[spent % _BUCKETS] = 0
    return found, cells[:count]


@kernel
def note(ways: np.ndarray, row: int, away: int, actions: int, x: int, y: int) -> None:
    """Keep a way that is shorter than the row's. One that is as short adds its first actions."""
    if away < ways[row, AWAY]:
        ways[row, AWAY], ways[row, ACTIONS], ways[row, X], ways[row, Y] = away, actions, x, y
    elif away == ways[row, AWAY]:
        ways[row, ACTIONS] |= actions


@kernel
def clearable(scene: Scene) -> np.ndarray:
    """By material, whether the agent's tools can take it out of the way."""
    clears = np.zeros(len(c.MATERIALS), np.bool_)
    for material in range(1, len(clears)):
        if c.COLLECTS[material] >= 0 and c.LEAVES[material] != material:
            clears[material] = affords(scene, c.COLLECTS[material])
    return clears


@kernel
def _stations(scene: Scene, progress: Scene) -> np.ndarray:
    """For each cell near the agent, the set of stations that it could use there."""
    stations, ground = np.zeros((SIDE, SIDE), np.uint8), progress["ground"]
    for x in range(max(scene["x"] - 7, 0), min(scene["x"] + 8, SIDE)):
        for y in range(max(scene["y"] - 7, 0), min(scene["y"] + 8, SIDE)):
            if ground[x, y] >= c.TABLE:
                for i in range(max(x - 1, 1), min(x + 2, SIDE)):
                    for j in range(max(y - 1, 1), min(y + 2, SIDE)):
                        stations[i, j] |= 1 + ground[x, y] - c.TABLE
    return stations
