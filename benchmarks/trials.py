"""The start of one baseline's run, with its evaluation curve, for scripts that compare settings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from benchmarks.common import FIXED
from llmguide.models import DEFAULT_MODEL
from llmguide.training.algorithm import algorithm_named
from llmguide.training.curve import Curve
from llmguide.training.on_policy import OnPolicyOptions

GRID = {"slip": 0.1, "levels": 1000}
_OWN = (*OnPolicyOptions.model_fields, "shaping", "subgoal_obs")


def trial(
    env: str,
    algo: str,
    arm: dict[str, Any],
    seed: int,
    budget: int,
    marks: Sequence[int],
    episodes: int = 50,
) -> dict[str, list[float]]:
    """A run of `budget` steps, which set its schedules, cut off after the last of `marks`."""
    settings = FIXED.get(algo, {}) | arm
    planner = settings.pop("planner", DEFAULT_MODEL)
    own = {key: settings.pop(key) for key in _OWN if key in settings}
    own |= GRID if env.startswith(("BabyAI", "MiniGrid")) else {}
    algorithm = algorithm_named(algo)
    own |= {"steps": budget, "planner": planner, "seed": seed, "settings": settings}
    run, curve = algorithm.build(algorithm.spec(env, own)), Curve(marks, episodes)
    algorithm.learn([run], [curve])
    return curve.metrics
