"""Φ for Crafter. `wrap` and the compiled env run the same kernels.

    progress = cushion + steps done − Σ needs + the sub-goal's worth·nearness

Φ is a weighted sum of that, held above 0, and the agent's pace. It is lowered with the agent's
health. Since it is never negative, dying never pays, whatever the discount.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.abstractions.jit import kernel
from llmguide.core import Plan, PlanProgress, Potential
from llmguide.shaping.crafter.agenda import AGENDA, STEPS, agenda_of, still_to_do
from llmguide.shaping.crafter.memory import PROGRESS, look_around
from llmguide.shaping.crafter.needs import needs_of
from llmguide.shaping.crafter.survey import survey
from llmguide.shaping.crafter.walker import NEAR, steer
from llmguide.shaping.potentials import SIGNAL_SIZE

PHRASES = (*(step.phrase for step in c.TREE.steps.values()), "flee", "take shelter")
STEPS_DONE, SEEN, MAP = range(3)
READS = {"subgoals": STEPS_DONE, "dense": SEEN, "none": SEEN, "map": MAP}

# In steps of the plan. Standing at a step is worth less than taking it, so loitering does not pay.
_NEXT_WORTH, _LATER_WORTH, _PER_PLACE = 0.8, 0.64, 0.7
_CUSHION, _ERRAND_SHARE = 4.0, 0.8
_MENACE = 1.2  # Of a zombie that is close. Without it, a step back would pay more than a blow.

_GOAL_PROGRESS, _GOAL_PACE = 0.36, 0.54  # Together they stay under the goal's reward.
_OPEN_PROGRESS, _OPEN_PACE = 0.3, 2.4


@kernel
def measure(
    scenes: np.ndarray, progresses: np.ndarray, env: int, agendas: np.ndarray, reads: int
) -> float:
    scene, progress = scenes[env], progresses[env]
    look_around(scene, progress, reads == MAP)
    needs, perils, zombie = needs_of(scene)
    surveyed = survey(scene, progress, perils, NEAR)
    left, due, targets = still_to_do(scene, progress, agendas, surveyed[0])
    if not progress["whole"]:
        progress["whole"], progress["left"] = max(left.sum(), 1), left.sum()
    progress["set_back"], progress["left"] = left.sum() > progress["left"], left.sum()
    worth = _worth(agendas, left, due, needs)
    credit = steer(scene, progress, surveyed, perils, zombie, worth, targets)
    value = (
        _CUSHION + progress["whole"] - progress["left"] - needs.sum() - _MENACE * (1 < zombie < 4)
    )
    value += credit * (reads != STEPS_DONE)
    pace = (1 + progress["pace"] * (reads != STEPS_DONE)) / 2
    health = (1 + scene["inventory"][c.HEALTH] / c.CAPS[c.HEALTH]) / 2
    if agendas[0]["goal"] >= 0:
        done = max(value, 0) / (_CUSHION + progress["whole"])
        return health * (_GOAL_PROGRESS * done + _GOAL_PACE * pace)
    unpaid = max(value - (scene["achievements"] > 0).sum(), 0)  # The game has paid for the rest.
    return health * (_OPEN_PROGRESS * unpaid + _OPEN_PACE * pace)


@kernel
def _worth(agendas: np.ndarray, left: np.ndarray, due: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """Of each sub-goal. A step that is due is worth more, the earlier the plan has it."""
    agenda, places, worth = agendas[0], np.full(STEPS, -1), _ERRAND_SHARE * needs
    for step in range(STEPS):
        if due[step]:
            places[step] = agenda["place"][step, max(min(left[step], agenda["times"][step]) - 1, 0)]
    for step in range(STEPS):
        if due[step]:
            ahead = 0
            for other in places:
                ahead += 0 <= other < places[step]
            own = _LATER_WORTH + (_NEXT_WORTH - _LATER_WORTH) * _PER_PLACE**ahead
            worth[step] = max(worth[step], own)
    return worth


@kernel
def write_signal(progresses: np.ndarray, env: int, out: np.ndarray) -> None:
    """The sub-goal, one-hot, and for each direction whether its target lies 0, 1 or more away.

    The directions stand between the achievements and the other two sub-goals.
    """
    progress = progresses[env]
    out[:] = 0
    if progress["subgoal"] >= 0:
        out[progress["subgoal"] + 4 * (progress["subgoal"] >= STEPS)] = 1
    for way in range(4):
        along = progress["dx"] * c.DX[way] + progress["dy"] * c.DY[way]
        out[STEPS + way] = min(max(along, 0), 2) / 2


def advice_of(progresses: np.ndarray) -> np.ndarray:
    """For each game and action, whether the scripted walker may take it."""
    return progresses["actions"][:, None] >> np.arange(len(c.ACTIONS)) & 1 > 0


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
        return int(advice_of(self._progress).argmax())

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
