"""Reads a live Crafter env."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from llmguide.abstractions.crafter.problems import GoalProblem, OrderProblem
from llmguide.core import Abstraction


@cache
def problem_of(goal: str | None) -> GoalProblem | OrderProblem:
    return OrderProblem() if goal is None else GoalProblem(goal)


class CrafterAbstraction(Abstraction):
    family = "crafter"

    def __init__(self, env: Any) -> None:
        self._env = env

    def ground(self, obs: object = None) -> GoalProblem | OrderProblem:
        return problem_of(self._env.goal)

    def observe(self, obs: object = None) -> np.ndarray:
        """An array of one `SCENE`, which the env's next step overwrites."""
        return self._env.scenes
