"""Chooses the sub-goal, and the scripted walker's actions towards it."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.frontier import best_lookout
from llmguide.shaping.crafter.memory import CREATURE, TERRAIN
from llmguide.shaping.crafter.needs import FLEE, SHELTER, SUBGOALS
from llmguide.shaping.crafter.perils import find_escape
from llmguide.shaping.crafter.shelter import find_shelter, walled_in
from llmguide.shaping.crafter.survey import ACTIONS, ARRIVED, AWAY, FAR, STAND_BY, X, Y, note

NEAR, REACH = 14, 60
"""In actions: how far every survey goes, and how far one goes if that was not enough."""
_NAP_AWAY, _BRIGHT = 3, 0.9  # In daylight this bright, no zombie appears.
_SHORT_NAP, _WORN_OUT = 7, 2  # Of energy.
_HURT = 6  # With no more health than this, the agent waits in a shelter although it cannot sleep.


@kernel
def nearness(away: int) -> float:
    """1 at a target. It falls fast at first, and still has a slope far away."""
    away = min(away, REACH)
    return 0.45 * 0.8**away + 0.55 / (1 + away / 22)


@kernel
def choose(
    scene: Scene,
    progress: Scene,
    surveyed: tuple[np.ndarray, np.ndarray],
    perils: np.ndarray,
    zombie: int,
    worth: np.ndarray,
    targets: np.ndarray,
) -> tuple[float, float, bool]:
    """Note the sub-goal and the way to it, which is to explore if its target has not been found.

    It gives the sub-goal's credit, how much a search is about to see, and whether a survey that
    went further than `NEAR` might choose otherwise.
    """
    (found, cells), ways = surveyed, np.full((SUBGOALS, 4), FAR, np.int16)
    best, chosen, beyond = 0.0, -1, 0.0
    for step in range(len(targets)):
        if not worth[step] or step == c.WAKE_UP:
            continue
        kind = targets[step]
        note(ways, step, found[kind, AWAY], found[kind, ACTIONS], found[kind, X], found[kind, Y])
        credit = worth[step] * nearness(found[kind, AWAY])
        if found[kind, AWAY] == FAR:
            if kind < STAND_BY and progress["tally"][kind]:
                beyond = max(beyond, worth[step] * nearness(NEAR))
            credit *= 0.5 if kind == CREATURE + c.ZOMBIE else 1
        if credit > best:
            best, chosen = credit, step
    if worth[c.WAKE_UP] > best:
        rest = _find_rest(scene, progress, cells, zombie, ways)
        credit = worth[c.WAKE_UP] * nearness(ways[rest, AWAY])
        if credit > best and ways[rest, AWAY] < FAR:
            best, chosen = credit, rest
    if worth[FLEE] > best:
        find_escape(perils, cells, ways, FLEE)
        credit = worth[FLEE] * nearness(ways[FLEE, AWAY])
        if credit > best and ways[FLEE, AWAY] < FAR:
            if (
                chosen >= 0
                and ways[chosen, AWAY] < FAR
                and ways[chosen, ACTIONS] & ways[FLEE, ACTIONS]
            ):
                ways[FLEE, ACTIONS] &= ways[chosen, ACTIONS]
            best, chosen = credit, FLEE
    if scene["sleeping"] and scene["inventory"][c.ENERGY] < c.CAPS[c.ENERGY]:
        chosen, beyond = c.WAKE_UP, 0.0  # It cannot act.
        note(ways, chosen, 0, ARRIVED, scene["x"], scene["y"])
    progress["subgoal"], progress["sought"], sight = chosen, 0, 0.0
    progress["actions"] = progress["dx"] = progress["dy"] = 0
    if chosen < 0:
        return best, sight, False
    way = ways[chosen]
    if way[AWAY] == FAR:
        terrain = TERRAIN[targets[chosen] if targets[chosen] < STAND_BY else c.GRASS]
        row, sight = best_lookout(progress, cells, terrain)
        if row < 0:
            return best, sight, True
        progress["sought"], way = terrain + 1, cells[row]
    progress["dx"], progress["dy"] = way[X] - scene["x"], way[Y] - scene["y"]
    progress["actions"] = 1 << c.ACTION[chosen] if way[ACTIONS] & ARRIVED else way[ACTIONS]
    return best, sight, beyond > best or 0 < sight < 1


@kernel
def _find_rest(
    scene: Scene, progress: Scene, cells: np.ndarray, zombie: int, ways: np.ndarray
) -> int:
    """Note the way to a safe sleep, and give the sub-goal: to sleep, or to take shelter first."""
    energy, x, y = scene["inventory"][c.ENERGY], scene["x"], scene["y"]
    if walled_in(scene, progress, -1, -1):
        if energy < c.CAPS[c.ENERGY] or scene["inventory"][c.HEALTH] <= _HURT:
            note(ways, c.WAKE_UP, 0, ARRIVED, x, y)
        return c.WAKE_UP
    nap = scene["daylight"] > _BRIGHT and zombie == SIDE and not _WORN_OUT < energy < _SHORT_NAP
    if energy < c.CAPS[c.ENERGY] and (nap or scene["sleeping"]):
        note(ways, c.WAKE_UP, _NAP_AWAY if nap else NEAR, ARRIVED, x, y)
        return c.WAKE_UP
    if energy < c.CAPS[c.ENERGY] or scene["inventory"][c.HEALTH] <= _HURT:
        find_shelter(scene, progress, cells, ways, SHELTER)
    return SHELTER
