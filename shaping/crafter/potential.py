"""Φ for Crafter. `wrap` and the compiled env run the same kernels."""

from __future__ import annotations

import math

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords
from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan, Potential
from llmguide.shaping.crafter.agenda import AGENDA, STEPS, agenda_of, still_to_do
from llmguide.shaping.crafter.survey import ACTION, AWAY, CREATURE, FAR, UNSEEN, X, Y, survey
from llmguide.shaping.potentials import SIGNAL_SIZE

TUNE = np.array([0.3, 1.0, 0.8, 0.9, 0.7, 0.5, 3.0, 0.7, 3.0, 0.5, 0.0, 3.0, 1.0, 0.0, 0.0, 0.0])
PHRASES = tuple(step.phrase for step in c.TREE.steps.values())

PROGRESS = np.dtype(
    [
        ("ground", "u1", (SIDE, SIDE)),  # As last seen, and 0 where it has not been.
        ("looks", "u1", (SIDE, SIDE)),
        ("seen", "i8"),
        ("whole", "i8"),  # The steps to do at the start, or 0 until then.
        ("subgoal", "i8"),
        ("action", "i8"),
        ("dx", "i8"),
        ("dy", "i8"),
        ("tune", "f8", 16),
    ]
)
_DRINK = c.ACHIEVEMENTS.index("collect_drink")
_NEEDS = ((c.DRINK, _DRINK), (c.FOOD, c.EAT_COW), (c.ENERGY, c.WAKE_UP))


@kernel
def _look_around(scene: Scene, progress: Scene) -> None:
    ground, looks = progress["ground"], progress["looks"]
    for x in range(max(scene["x"] - VIEW_X - 1, 0), min(scene["x"] + VIEW_X + 2, SIDE)):
        for y in range(max(scene["y"] - VIEW_Y - 1, 0), min(scene["y"] + VIEW_Y + 2, SIDE)):
            if abs(x - scene["x"]) <= VIEW_X and abs(y - scene["y"]) <= VIEW_Y:
                progress["seen"] += not ground[x, y]
                ground[x, y], looks[x, y] = scene["ground"][x, y], scene["looks"][x, y]
            elif not c.PLANT <= looks[x, y] <= c.RIPE:
                looks[x, y] = 0


@kernel
def measure(
    scenes: np.ndarray, progresses: np.ndarray, env: int, agendas: np.ndarray, reads: int
) -> float:
    scene, progress, agenda = scenes[env], progresses[env], agendas[0]
    T = progress["tune"]
    if reads == 2:
        found = survey(scene, scene["ground"], scene["looks"])
    else:
        _look_around(scene, progress)
        found = survey(scene, progress["ground"], progress["looks"])
    left, targets = still_to_do(scene, agendas, found)
    if not progress["whole"]:
        progress["whole"] = max(left.sum(), 1)
    places = np.full(STEPS, -1)
    for step in range(STEPS):
        if left[step] and affords(scene, step):
            places[step] = agenda["place"][step, min(left[step], agenda["times"][step]) - 1]
    worth = np.zeros(STEPS)
    for step in range(STEPS):
        if places[step] >= 0:
            ahead = 0
            for other in places:
                ahead += 0 <= other < places[step]
            worth[step] = T[2] * (T[5] + (1 - T[5]) * T[4] ** ahead)
    value = T[11] + progress["whole"] - left.sum()
    for vital, step in _NEEDS:
        lack = T[6] * (1 - scene["inventory"][vital] / 9) ** (2 + T[13])
        value -= lack
        worth[step] = max(worth[step], T[7] * lack)
    if T[10] and found[CREATURE + c.ZOMBIE, AWAY] < FAR:
        value -= T[10] * 0.8 ** found[CREATURE + c.ZOMBIE, AWAY] * 0
        worth[c.DEFEAT_ZOMBIE] = max(worth[c.DEFEAT_ZOMBIE], T[10])
    best, chosen, target = 0.0, -1, UNSEEN
    for step in range(STEPS):
        away = found[targets[step], AWAY]
        if step == c.WAKE_UP:
            away = 0 if scene["sleeping"] else 4 + T[14] * 20 * (1 - scene["daylight"])
            away = away if scene["sleeping"] or scene["inventory"][c.ENERGY] < 9 else FAR
        credit = worth[step] * T[3] ** away if worth[step] else 0.0
        if credit > best:
            best, chosen, target = credit, step, targets[step] if away < FAR else UNSEEN
    progress["subgoal"], progress["action"] = chosen, found[target, ACTION]
    progress["dx"] = progress["dy"] = 0
    if chosen == c.WAKE_UP:
        progress["action"] = c.SLEEP
    elif found[target, AWAY] < FAR:
        if T[12]:
            progress["dx"], progress["dy"] = (
                found[target, X] - scene["x"],
                found[target, Y] - scene["y"],
            )
        if progress["action"] < 0:
            progress["action"] = c.ACTION[chosen] if chosen >= 0 else 0
    else:
        progress["action"] = 0
    if reads:
        value += best + T[8] * (1 - math.exp(-progress["seen"] / 800))
    health = 1 - T[9] * (1 - scene["inventory"][c.HEALTH] / 9)
    if agenda["goal"] >= 0:
        return 0.9 * health * max(value, 0) / (T[11] + progress["whole"] + T[8])
    return T[0] * health * max(value - T[1] * (scene["achievements"] > 0).sum(), 0)


@kernel
def write_signal(progresses: np.ndarray, env: int, out: np.ndarray) -> None:
    progress = progresses[env]
    out[:] = 0
    if progress["subgoal"] >= 0:
        out[progress["subgoal"]] = 1
    for way in range(4):
        along = progress["dx"] * c.DX[way] + progress["dy"] * c.DY[way]
        out[STEPS + way] = min(max(along, 0), 2) / 2


READS = {"subgoals": 0, "dense": 1, "none": 1, "map": 2}


class CrafterPotential(Potential):
    def __init__(self, problem: CrafterProblem, plan: Plan, shaping: str) -> None:
        self._agendas, self._progress = np.zeros(1, AGENDA), np.zeros(1, PROGRESS)
        self._reads = READS[shaping]
        self._progress["tune"] = TUNE
        agenda_of(problem, plan, self._agendas)

    def measure(self, state: np.ndarray) -> tuple[float, str | None]:
        value = measure(state, self._progress, 0, self._agendas, self._reads)
        step = self._progress["subgoal"][0]
        return value, PHRASES[step] if step >= 0 else None

    def signal(self, state: np.ndarray) -> np.ndarray:
        write_signal(self._progress, 0, signal := np.empty(SIGNAL_SIZE, np.float32))
        return signal
