"""MEDIC's reward for following a grid's plan. It is NOT policy-invariant."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.views import agent_view
from llmguide.abstractions.grid.world import GOING, SUCCESS, WORLD
from llmguide.abstractions.jit import kernel
from llmguide.core import Action, Plan
from llmguide.step_values import action_number

_SIDE = 7


class PlanBonus:
    """Pair i of the plan's n (view, action) pairs has the weight w = 2R·i / (n(n − 1)).

    R is the plan's return, or 1 if it fails. A step that matches a pair, the earliest if there are
    several, is paid (r + w) / 2. The view is the one before the action. A loop can earn it again.
    """

    def __init__(self, problem: GridProblem, plan: Plan) -> None:
        worlds = _alone(problem)
        world, outcome, pairs = worlds[0], GOING, []
        for action in problem.refine(plan):
            if outcome == GOING:
                pairs.append((views_of(worlds)[0], action))
                outcome = problem.mechanics.step(world, action)
        count = len(pairs)
        total = dynamics.goal_reward(count, int(world["max_steps"])) if outcome == SUCCESS else 1.0
        self._weights: dict[tuple[bytes, int], float] = {}
        for number, pair in enumerate(pairs, 1):
            self._weights.setdefault(pair, 2 * total * number / max(count * (count - 1), 2))

    def bonus(self, view: bytes, action: int, reward: float) -> float:
        """What to add to the task's reward."""
        weight = self._weights.get((view, action))
        return 0.0 if weight is None else (weight - reward) / 2


class ViewBonus(PlanBonus):
    """A `PlanBonus` that follows one episode. `actions` maps the given ones to minigrid's."""

    def __init__(self, problem: GridProblem, plan: Plan, actions: Mapping[int, int]) -> None:
        super().__init__(problem, plan)
        self._actions = actions
        (self._view,) = views_of(_alone(problem))

    def __call__(self, state: np.ndarray | None, action: Action, reward: float) -> float:
        view, self._view = self._view, b"" if state is None else views_of(state)[0]
        number = action_number(action)
        return self.bonus(view, -1 if number is None else self._actions.get(number, -1), reward)


def _alone(problem: GridProblem) -> np.ndarray:
    return np.frombuffer(bytearray(problem.initial.world.tobytes()), WORLD)


def views_of(worlds: np.ndarray) -> list[bytes]:
    return [image.tobytes() for image in _images(worlds)]


@kernel
def _images(worlds: np.ndarray) -> np.ndarray:
    images = np.empty((len(worlds), _SIDE * _SIDE, 3), np.uint8)
    for index in range(len(worlds)):
        agent_view(worlds[index], _SIDE, False, images[index])
    return images
