"""Φ for Crafter. `wrap` and the compiled env run the same kernels.

    progress = cushion + steps done − Σ lack of a vital + max over steps of worth·0.8^(actions away)

Φ is that, held above 0, scaled, and lowered with the agent's health. Since it is never negative,
dying never pays, whatever the discount.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords, inside
from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan, PlanProgress, Potential
from llmguide.shaping.crafter.agenda import AGENDA, STEPS, agenda_of, still_to_do
from llmguide.shaping.crafter.survey import ACTION, AWAY, FAR, UNSEEN, X, Y, survey
from llmguide.shaping.potentials import SIGNAL_SIZE

PHRASES = tuple(step.phrase for step in c.TREE.steps.values())
STEPS_DONE, SEEN, MAP = range(3)
READS = {"subgoals": STEPS_DONE, "dense": SEEN, "none": SEEN, "map": MAP}
PROGRESS = np.dtype(
    [
        ("ground", "u1", (SIDE, SIDE)),  # As last seen, and 0 where it has not been.
        ("looks", "u1", (SIDE, SIDE)),
        ("whole", "i8"),  # The steps to do at the start, or 0 until then.
        ("subgoal", "i8"),
        ("action", "i8"),  # The scripted walker's.
        ("dx", "i8"),
        ("dy", "i8"),
    ]
)

# In steps of the plan. Standing at a step is worth less than taking it, so loitering does not pay.
_NEXT_WORTH, _LATER_WORTH, _PER_PLACE, _PER_ACTION = 0.8, 0.64, 0.7, 0.8
_CUSHION, _EMPTY_VITAL, _ERRAND_SHARE = 1.5, 1.5, 0.7
_OPEN_SCALE, _GOAL_SCALE = 0.3, 0.9
_SLEEP_AWAY = 4
_ERRANDS = (
    (c.DRINK, c.ACHIEVEMENTS.index("collect_drink")),
    (c.FOOD, c.EAT_COW),
    (c.ENERGY, c.WAKE_UP),
)


@kernel
def measure(
    scenes: np.ndarray, progresses: np.ndarray, env: int, agendas: np.ndarray, reads: int
) -> float:
    scene, progress = scenes[env], progresses[env]
    if reads == MAP:
        found = survey(scene, scene["ground"], scene["looks"])
    else:
        _look_around(scene, progress)
        found = survey(scene, progress["ground"], progress["looks"])
    left, targets = still_to_do(scene, agendas, found)
    if not progress["whole"]:
        progress["whole"] = max(left.sum(), 1)
    worth = _worth(scene, agendas, left)
    value = _CUSHION + progress["whole"] - left.sum()
    for vital, errand in _ERRANDS:
        lack = _EMPTY_VITAL * (1 - scene["inventory"][vital] / c.CAPS[vital]) ** 2
        value -= lack
        worth[errand] = max(worth[errand], _ERRAND_SHARE * lack)
    value += _choose(scene, progress, found, worth, targets) * (reads != STEPS_DONE)
    health = (1 + scene["inventory"][c.HEALTH] / c.CAPS[c.HEALTH]) / 2
    if agendas[0]["goal"] >= 0:
        return _GOAL_SCALE * health * max(value, 0) / (_CUSHION + progress["whole"])
    # The open game has paid for these itself.
    return _OPEN_SCALE * health * max(value - (scene["achievements"] > 0).sum(), 0)


@kernel
def _look_around(scene: Scene, progress: Scene) -> None:
    """A creature that leaves the view is forgotten, and a plant is not."""
    ground, looks = progress["ground"], progress["looks"]
    for x in range(max(scene["x"] - VIEW_X - 1, 0), min(scene["x"] + VIEW_X + 2, SIDE)):
        for y in range(max(scene["y"] - VIEW_Y - 1, 0), min(scene["y"] + VIEW_Y + 2, SIDE)):
            if abs(x - scene["x"]) <= VIEW_X and abs(y - scene["y"]) <= VIEW_Y:
                ground[x, y], looks[x, y] = scene["ground"][x, y], scene["looks"][x, y]
            elif not c.PLANT <= looks[x, y] <= c.RIPE:
                looks[x, y] = 0


@kernel
def _worth(scene: Scene, agendas: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Of each step that is to do and can be paid for: more, the earlier the plan has it."""
    agenda, places, worth = agendas[0], np.full(STEPS, -1), np.zeros(STEPS)
    for step in range(STEPS):
        if left[step] and affords(scene, step):
            places[step] = agenda["place"][step, min(left[step], agenda["times"][step]) - 1]
    for step in range(STEPS):
        if places[step] >= 0:
            ahead = 0
            for other in places:
                ahead += 0 <= other < places[step]
            worth[step] = _LATER_WORTH + (_NEXT_WORTH - _LATER_WORTH) * _PER_PLACE**ahead
    return worth


@kernel
def _choose(
    scene: Scene, progress: Scene, found: np.ndarray, worth: np.ndarray, targets: np.ndarray
) -> float:
    """Note the sub-goal and the way to it, which is to explore if it has not been found."""
    best, chosen, target = 0.0, -1, UNSEEN
    for step in range(STEPS):
        away = found[targets[step], AWAY]
        if step == c.WAKE_UP:
            tired = scene["inventory"][c.ENERGY] < c.CAPS[c.ENERGY]
            away = 0 if scene["sleeping"] else _SLEEP_AWAY if tired else FAR
        credit = worth[step] * _PER_ACTION**away if worth[step] else 0.0
        if credit > best:
            best, chosen, target = credit, step, targets[step] if away < FAR else UNSEEN
    progress["subgoal"], progress["action"], progress["dx"], progress["dy"] = chosen, 0, 0, 0
    if chosen == c.WAKE_UP and target != UNSEEN:
        progress["action"] = c.SLEEP
    elif found[target, AWAY] < FAR:
        progress["dx"], progress["dy"] = (
            found[target, X] - scene["x"],
            found[target, Y] - scene["y"],
        )
        first = found[target, ACTION]
        progress["action"] = first if first >= 0 else c.ACTION[chosen] if chosen >= 0 else 0
    return best


@kernel
def write_signal(progresses: np.ndarray, env: int, out: np.ndarray) -> None:
    """The sub-goal, one-hot, and for each direction whether its target lies 0, 1 or more away."""
    progress = progresses[env]
    out[:] = 0
    if progress["subgoal"] >= 0:
        out[progress["subgoal"]] = 1
    for way in range(4):
        along = progress["dx"] * c.DX[way] + progress["dy"] * c.DY[way]
        out[STEPS + way] = min(max(along, 0), 2) / 2


def progress_along(agendas: np.ndarray, achievements: np.ndarray) -> PlanProgress:
    """Each step of the plan stands once, where it first comes, and is done once it is achieved."""
    times, places = agendas["times"][0], agendas["place"][0]
    steps = sorted(times.nonzero()[0], key=lambda step: places[step, times[step] - 1])
    done = [*(achievements[step] > 0 for step in steps), False].index(False)
    return PlanProgress(tuple(PHRASES[step] for step in steps), done)


class CrafterPotential(Potential):
    family = "crafter"

    def __init__(self, problem: CrafterProblem, plan: Plan, shaping: str) -> None:
        self._agendas, self._progress = np.zeros(1, AGENDA), np.zeros(1, PROGRESS)
        self._reads = READS[shaping]
        agenda_of(problem, plan, self._agendas)

    @property
    def action(self) -> int:
        """What the scripted walker does in the state last measured."""
        return int(self._progress["action"][0])

    def landscape(self, reach: int = 10) -> np.ndarray:
        """By x and y around the agent, Φ with the agent moved there. NaN if it cannot be."""
        scene, values = self.state[0], np.full((2 * reach + 1,) * 2, np.nan)
        for i, j in np.ndindex(values.shape):
            x, y = scene["x"] + i - reach, scene["y"] + j - reach
            if inside(x, y) and c.WALKABLE[scene["ground"][x, y]] and not scene["looks"][x, y]:
                state, progress = self.state.copy(), self._progress.copy()
                state["x"], state["y"] = x, y
                values[i, j] = measure(state, progress, 0, self._agendas, self._reads)
        return values

    def measure(self, state: np.ndarray) -> tuple[float, str | None]:
        self.state, self._achieved = state, state["achievements"][0].copy()
        value = measure(state, self._progress, 0, self._agendas, self._reads)
        step = self._progress["subgoal"][0]
        return value, PHRASES[step] if step >= 0 else None

    def progress(self) -> PlanProgress:
        return progress_along(self._agendas, self._achieved)

    def signal(self, state: np.ndarray) -> np.ndarray:
        write_signal(self._progress, 0, signal := np.empty(SIGNAL_SIZE, np.float32))
        return signal
