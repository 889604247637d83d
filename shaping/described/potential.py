"""The potential of one episode, from the agenda that stood when it began."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.described.counting import LEAST_STATUS, STATUS, new_sheet
from llmguide.abstractions.described.problem import DescribedProblem
from llmguide.abstractions.described.ways import Way
from llmguide.core import PlanProgress, Potential, State
from llmguide.shaping.potentials import START_SHARE, hashed_signal


class DescribedPotential(Potential):
    """Φ = R·bʷ, for a goal that is worth R, and the work w that is left. b makes Φ start near R/4.

    Without `dense`, the work is only the number of steps of the plan that are left.
    """

    family = "described"

    def __init__(self, problem: DescribedProblem, dense: bool) -> None:
        self._problem, self._agenda, self._dense = problem, problem.agenda, dense
        self._sheet = new_sheet(len(self._agenda.steps))
        self._way: Way | None = None
        self.exploring = problem.exploring
        length = self._agenda.length if dense else len(self._agenda.steps)
        self._base, self._work, self._step = START_SHARE ** (1 / length), length, -1

    def measure(self, state: np.ndarray) -> tuple[float, str | None]:
        agenda = self._agenda
        self._work, self._step, self._way = agenda.work_left(
            state, self._problem.start, self._sheet
        )
        work = self._work if self._dense else np.count_nonzero(self._sheet[STATUS])
        return agenda.worth * self._base**work, self._subgoal()

    def _subgoal(self) -> str | None:
        return self._agenda.phrases[self._step] if self._step >= 0 else None

    def signal(self, state: np.ndarray) -> np.ndarray:
        """Beside the step, it has the direction to where that is done, if it is in sight."""
        signal = hashed_signal(self._subgoal(), 1 - self._work / self._agenda.length, spare=8)
        if self._way is not None:
            here, there = self._way.agents_ends(state)
            gap = (self._way.lead or self._way.leg).heading(here, there)[:3]
            gap /= np.abs(gap).max() or 1
            signal[-9 : -9 + 2 * len(gap)] = np.maximum(np.stack([gap, -gap], 1).ravel(), 0)
            signal[-3:-1] = 1, self._way.leg.nearness(here, there)
        return signal

    def progress(self) -> PlanProgress:
        """A step is done once the episode has had all that it is for."""
        steps = tuple(self._problem.waits_for)
        to_do = dict(zip(self._agenda.phrases, self._sheet[LEAST_STATUS].tolist(), strict=True))
        return PlanProgress(steps, next((n for n, s in enumerate(steps) if to_do[s]), len(steps)))

    def landscape(self) -> dict[State, tuple[float, str | None]]:
        """Φ before each step of the plan, if each took an equal share of the work."""
        steps, worth = tuple(self._problem.waits_for), self._agenda.worth
        return {s: (worth * START_SHARE ** (1 - n / len(steps)), s) for n, s in enumerate(steps)}
