"""Chooses the sub-goal, and the scripted walker's way to it."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.frontier import find_lookout
from llmguide.shaping.crafter.memory import CREATURE, TERRAIN
from llmguide.shaping.crafter.needs import FLEE, SHELTER, SUBGOALS
from llmguide.shaping.crafter.pace import keep_pace
from llmguide.shaping.crafter.perils import find_escape
from llmguide.shaping.crafter.shelter import find_shelter, walled_in
from llmguide.shaping.crafter.survey import (
    ACTIONS,
    ARRIVED,
    AWAY,
    FAR,
    STAND_BY,
    X,
    Y,
    note,
    survey,
)

NEAR, _REACH = 14, 60
"""In actions: how far every survey goes, and how far one goes if that was not enough."""
_LOOKOUT = SUBGOALS  # A row for the way to explore, after those for the sub-goals.
_NAP_AWAY, _BRIGHT = 3, 0.9  # In daylight this bright, no zombie appears.
_SHORT_NAP, _WORN_OUT = 7, 2  # Of energy.
_HURT = 6  # With no more health than this, the agent waits in a shelter although it cannot sleep.


@kernel
def steer(
    scene: Scene,
    progress: Scene,
    surveyed: tuple[np.ndarray, np.ndarray],
    perils: np.ndarray,
    zombie: int,
    worth: np.ndarray,
    targets: np.ndarray,
) -> float:
    """Note the sub-goal and the way to it, which is to explore if its target has not been found.

    It gives the sub-goal's credit, which is its worth times its nearness. `surveyed` goes as far as
    `NEAR`, and `zombie` is the distance of the nearest.
    """
    found, cells = surveyed
    for again in (False, True):
        ways = np.full((SUBGOALS + 1, 4), FAR, np.int16)
        credit, chosen, beyond = _best_step(progress, found, worth, targets, ways)
        credit, chosen = _or_safety(
            scene, progress, cells, perils, zombie, worth, ways, credit, chosen
        )
        searching, enough = chosen >= 0 and ways[chosen, AWAY] == FAR, credit >= beyond
        if searching and (enough or again):
            terrain = TERRAIN[targets[chosen] if targets[chosen] < STAND_BY else c.GRASS]
            enough = find_lookout(progress, cells, terrain, ways, _LOOKOUT) >= 1
        if enough or again:
            break
        found, cells = survey(scene, progress, perils, _REACH)
    keep_pace(scene, progress, cells, ways, chosen)
    way = ways[_LOOKOUT if searching or chosen < 0 else chosen]
    if scene["sleeping"] and scene["inventory"][c.ENERGY] < c.CAPS[c.ENERGY]:  # It cannot act.
        chosen, searching = c.WAKE_UP, False
        way[AWAY], way[ACTIONS], way[X], way[Y] = 0, ARRIVED, scene["x"], scene["y"]
    progress["subgoal"], progress["searching"], progress["led"] = chosen, searching, way[AWAY] < FAR
    progress["actions"] = progress["dx"] = progress["dy"] = 0
    if progress["led"]:
        progress["away"], progress["x"], progress["y"] = way[AWAY], way[X], way[Y]
        progress["dx"], progress["dy"] = way[X] - scene["x"], way[Y] - scene["y"]
        progress["actions"] = 1 << c.ACTION[chosen] if way[ACTIONS] & ARRIVED else way[ACTIONS]
    return credit


@kernel
def _nearness(away: int) -> float:
    """1 at a target. It falls fast at first, and still has a slope far away."""
    away = min(away, _REACH)
    return 0.45 * 0.8**away + 0.55 / (1 + away / 22)


@kernel
def _best_step(
    progress: Scene, found: np.ndarray, worth: np.ndarray, targets: np.ndarray, ways: np.ndarray
) -> tuple[float, int, float]:
    """The best credit, its step, and the most that a target beyond `NEAR` could get."""
    best, chosen, beyond = 0.0, -1, 0.0
    for step in range(len(targets)):
        if not worth[step] or step == c.WAKE_UP:
            continue
        kind = targets[step]
        note(ways, step, found[kind, AWAY], found[kind, ACTIONS], found[kind, X], found[kind, Y])
        credit = worth[step] * _nearness(found[kind, AWAY])
        if found[kind, AWAY] == FAR:
            if kind < STAND_BY and progress["tally"][kind]:
                beyond = max(beyond, worth[step] * _nearness(NEAR))
            credit *= 0.5 if kind == CREATURE + c.ZOMBIE else 1  # Zombies come by themselves.
        if credit > best:
            best, chosen = credit, step
    return best, chosen, beyond


@kernel
def _or_safety(
    scene: Scene,
    progress: Scene,
    cells: np.ndarray,
    perils: np.ndarray,
    zombie: int,
    worth: np.ndarray,
    ways: np.ndarray,
    best: float,
    chosen: int,
) -> tuple[float, int]:
    """The same credit and sub-goal, unless to rest or to flee has more."""
    if worth[c.WAKE_UP] > best:
        rest = _find_rest(scene, progress, cells, zombie, ways)
        credit = worth[c.WAKE_UP] * _nearness(ways[rest, AWAY])
        if credit > best and ways[rest, AWAY] < FAR:
            best, chosen = credit, rest
    if worth[FLEE] > best:
        find_escape(perils, cells, ways, FLEE)
        credit = worth[FLEE] * _nearness(ways[FLEE, AWAY])
        if credit > best and ways[FLEE, AWAY] < FAR:
            onwards = ways[chosen, ACTIONS] if chosen >= 0 and ways[chosen, AWAY] < FAR else 0
            ways[FLEE, ACTIONS] = ways[FLEE, ACTIONS] & onwards or ways[FLEE, ACTIONS]
            best, chosen = credit, FLEE
    return best, chosen


@kernel
def _find_rest(
    scene: Scene, progress: Scene, cells: np.ndarray, zombie: int, ways: np.ndarray
) -> int:
    """Note the way to a safe sleep, and give the sub-goal: to sleep, or to take shelter first."""
    energy, x, y = scene["inventory"][c.ENERGY], scene["x"], scene["y"]
    tired = energy < c.CAPS[c.ENERGY]
    if not (tired or scene["inventory"][c.HEALTH] <= _HURT):
        return c.WAKE_UP
    if walled_in(scene, progress, -1, -1):
        note(ways, c.WAKE_UP, 0, ARRIVED, x, y)
        return c.WAKE_UP
    nap = scene["daylight"] > _BRIGHT and zombie == SIDE and not _WORN_OUT < energy < _SHORT_NAP
    if tired and (nap or scene["sleeping"]):
        note(ways, c.WAKE_UP, _NAP_AWAY if nap else NEAR, ARRIVED, x, y)
        return c.WAKE_UP
    find_shelter(scene, progress, cells, ways, SHELTER)
    return SHELTER
