"""Which of a plan's steps are still to do, given what the agent holds and what still stands."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.problems import CrafterProblem, unrolled
from llmguide.abstractions.crafter.scene import TREE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan
from llmguide.shaping.crafter.survey import AWAY, CREATURE, FAR, GROUND_BY, STAND_BY

STEPS, _MOST = len(c.ACHIEVEMENTS), 18
AGENDA = np.dtype(
    [
        ("goal", "i8"),  # An achievement, or -1 in the open game.
        ("times", "i8", STEPS),  # How often the plan takes each step.
        ("place", "i8", (STEPS, _MOST)),  # Where it does so, last time first.
    ]
)

_LAST_FIRST = np.array([c.ACHIEVEMENTS.index(step.name) for step in reversed(TREE.by_depth())])
_SOURCE = np.array([c.GIVES.tolist().index(n) if n in c.GIVES else -1 for n in range(len(c.ITEMS))])
_STATIONS = c.NEARBY[:, c.TABLE] + 2 * c.NEARBY[:, c.FURNACE]
_PLACE_TABLE, _PLACE_FURNACE = (c.ACHIEVEMENTS.index(f"place_{s}") for s in ("table", "furnace"))


def _target(name: str) -> int:
    if name in c.MATERIALS:
        return c.MATERIALS.index(name)
    return CREATURE + c.LOOKS.index(name) if name else GROUND_BY


_TARGETS = np.array([_target(step.target) for step in TREE.steps.values()])
_TARGETS[_STATIONS > 0] = STAND_BY + _STATIONS[_STATIONS > 0]
_TARGETS[c.PLACE_PLANT] = c.GRASS


def agenda_of(problem: CrafterProblem, plan: Plan, agendas: np.ndarray) -> None:
    """Fill an array of one `AGENDA`. Walks are left out, since each step measures its own."""
    agendas["goal"] = c.ACHIEVEMENTS.index(problem.goal) if problem.goal else -1
    units = [unit for step in plan.steps for unit in unrolled(step)]
    for step, phrase in enumerate(problem.steps):
        places = [place for place, unit in enumerate(units) if unit == phrase][::-1][:_MOST]
        agendas["times"][0, step], agendas["place"][0, step, : len(places)] = len(places), places


@kernel
def still_to_do(scene: Scene, agendas: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, ...]:
    """How often each step must still be taken, and the kind of target that it has now.

    It works back from the goal, so a step whose product is spent or lost is to do again. It never
    adds a step that the plan lacks.
    """
    agenda = agendas[0]
    left, targets = np.zeros(STEPS, np.int64), _TARGETS.copy()
    wanted = np.zeros(len(c.ITEMS), np.int64)
    for step in _LAST_FIRST:
        if agenda["goal"] in (-1, step) and not scene["achievements"][step]:
            left[step] = 1
        if c.GIVES[step] >= 0:
            left[step] = max(left[step], wanted[c.GIVES[step]] - scene["inventory"][c.GIVES[step]])
        if not (left[step] and agenda["times"][step]):
            left[step] = 0
            continue
        for item in range(len(wanted)):
            wanted[item] += c.USES[step, item] * left[step]
        if c.TOOL[step] >= 0:
            wanted[c.TOOL[step]] = 1
        if _STATIONS[step] and found[targets[step], AWAY] == FAR:
            _build(_STATIONS[step], found, left, targets)
        elif step == c.EAT_PLANT and found[targets[step], AWAY] == FAR:
            left[c.PLACE_PLANT] |= found[CREATURE + c.PLANT, AWAY] == FAR
    return left, targets


@kernel
def _build(stations: int, found: np.ndarray, left: np.ndarray, targets: np.ndarray) -> None:
    """Where both are needed, the one that is missing goes beside the other."""
    table, furnace = found[STAND_BY + 1, AWAY] < FAR, found[STAND_BY + 2, AWAY] < FAR
    if stations == 3 and not furnace:
        left[_PLACE_FURNACE] = 1
    if furnace or not table:
        left[_PLACE_TABLE] = 1
