"""Which of a plan's steps are still to do, given what the agent holds and what still stands."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords, damage
from llmguide.abstractions.crafter.problems import CrafterProblem, unrolled
from llmguide.abstractions.crafter.scene import TREE, Scene
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan
from llmguide.shaping.crafter.memory import CREATURE
from llmguide.shaping.crafter.survey import AWAY, FAR, GROUND_BY, STAND_BY

STEPS, _MOST = len(c.ACHIEVEMENTS), 18
AGENDA = np.dtype(
    [
        ("goal", "i8"),  # An achievement, or -1 in the open game.
        ("times", "i8", STEPS),  # How often the plan takes each step.
        ("place", "i8", (STEPS, _MOST)),  # Where it does so, last time first.
        ("arms", "i8", STEPS),  # The swords to make on the way, which no recipe calls for.
    ]
)

_LAST_FIRST = np.array([c.ACHIEVEMENTS.index(step.name) for step in reversed(TREE.by_depth())])
_SOURCE = np.array([c.GIVES.tolist().index(n) if n in c.GIVES else -1 for n in range(len(c.ITEMS))])
_STATIONS = c.NEARBY[:, c.TABLE] + 2 * c.NEARBY[:, c.FURNACE]
_PLACE_TABLE, _PLACE_FURNACE = (c.ACHIEVEMENTS.index(f"place_{s}") for s in ("table", "furnace"))
_WOOD, _COLLECT_IRON = c.ITEMS.index("wood"), c.ACHIEVEMENTS.index("collect_iron")
_TOOLS = np.array(
    [
        [c.ACHIEVEMENTS.index(f"make_{tier}_{tool}") for tool in ("pickaxe", "sword")]
        for tier in ("wood", "stone", "iron")
    ]
)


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
    if agendas["times"][0, _COLLECT_IRON]:  # So long a plan runs into the night.
        for pickaxe, sword in _TOOLS[:2]:
            if not agendas["times"][0, sword]:
                agendas["arms"][0, sword] = True
                agendas["place"][0, sword] = agendas["place"][0, pickaxe]


@kernel
def still_to_do(
    scene: Scene, progress: Scene, agendas: np.ndarray, found: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How often each step must still be taken, whether it can be now, and its kind of target.

    It works back from the goal, so a step whose product is spent or lost is to do again. Swords
    aside, it never adds a step that the plan lacks.
    """
    agenda, held = agendas[0], scene["inventory"]
    left, due, targets = np.zeros(STEPS, np.int64), np.ones(STEPS, np.bool_), _TARGETS.copy()
    wanted = np.zeros(len(c.ITEMS), np.int64)
    for step in _LAST_FIRST:
        if (agenda["goal"] in (-1, step) or agenda["arms"][step]) and not scene["achievements"][
            step
        ]:
            left[step] = not (agenda["arms"][step] and damage(scene) > 2)
        if c.GIVES[step] >= 0:
            left[step] = max(left[step], wanted[c.GIVES[step]] - held[c.GIVES[step]])
        elif step in (_PLACE_TABLE, _PLACE_FURNACE):
            _count_stations(scene, step, found, left, due, targets)
        if not (left[step] and (agenda["times"][step] or agenda["arms"][step])):
            left[step], due[step] = 0, False
            continue
        for item in range(len(wanted)):
            wanted[item] += c.USES[step, item] * left[step]
        if c.TOOL[step] >= 0:
            wanted[c.TOOL[step]] = 1
        due[step] &= affords(scene, step)
        if _STATIONS[step]:
            due[step] &= found[targets[step], AWAY] < FAR
        elif c.GIVES[step] > c.ENERGY:
            due[step] &= held[c.GIVES[step]] < c.CAPS[c.GIVES[step]]
        elif step == c.EAT_PLANT and not progress["tally"][targets[step]]:
            left[c.PLACE_PLANT] |= (
                agenda["goal"] == step and not progress["tally"][CREATURE + c.PLANT]
            )
            due[step] = False
    return left, due, targets


@kernel
def _count_stations(
    scene: Scene,
    step: int,
    found: np.ndarray,
    left: np.ndarray,
    due: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Tools of wood, of stone and of iron each get a station where their materials are found.

    One that stands nearby will do once those materials are in hand. Where a table and a furnace
    are both needed, the one that is missing goes beside the other.
    """
    station, count, ready = 1 + (step == _PLACE_FURNACE), 0, False
    for tier in range(len(_TOOLS)):
        needs, tools, supplied, begun = _STATIONS[_TOOLS[tier, 0]], 0, False, False
        for tool in _TOOLS[tier]:
            tools += left[tool]
            supplied |= left[tool] > 0 and _has_all_but_wood(scene, tool)
            begun |= scene["achievements"][tool] > 0
        if not (tools and needs & station):
            continue
        if supplied or begun:
            if found[STAND_BY + needs, AWAY] < FAR:
                continue
            if needs == 3:
                stands = 1 if found[GROUND_BY + 1, AWAY] < FAR else 2
                if found[GROUND_BY + stands, AWAY] < FAR:
                    if stands == station:
                        continue
                    targets[step] = GROUND_BY + stands
        count += 1
        wood = c.USES[step, _WOOD] + (1 if tier else tools)
        ready |= supplied and scene["inventory"][_WOOD] >= wood
    first = left[step] > 0 and (station == 2 or not count)  # It is an achievement too.
    left[step], due[step] = count + first, ready or first


@kernel
def _has_all_but_wood(scene: Scene, step: int) -> bool:
    for item in range(len(c.ITEMS)):
        if item != _WOOD and scene["inventory"][item] < c.USES[step, item]:
            return False
    return True
