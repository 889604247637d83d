"""The start of one training run, with its evaluation curve, for scripts that compare settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from llmguide.models import DEFAULT_MODEL
from llmguide.training.algorithm import algorithm_named
from llmguide.training.curve import Curve
from llmguide.training.on_policy import OnPolicyOptions
from llmguide.training.run import Run

GRID = {"slip": 0.1, "levels": 1000}
_OWN = (*OnPolicyOptions.model_fields, "shaping", "subgoal_obs")

Change = Callable[[Run, list[BaseCallback]], None]


def trial(
    env: str,
    algo: str,
    arm: dict[str, Any],
    seed: int,
    budget: int,
    marks: Sequence[int],
    change: Change | None = None,
    episodes: int = 50,
) -> dict[str, list[float]]:
    """A run of `budget` steps, which set its schedules, cut off after the last of `marks`."""
    settings = dict(arm)
    planner = settings.pop("planner", DEFAULT_MODEL)
    own = {key: settings.pop(key) for key in _OWN if key in settings}
    own |= GRID if env.startswith(("BabyAI", "MiniGrid")) else {}
    algorithm = algorithm_named(algo)
    own |= {"steps": budget, "planner": planner, "seed": seed, "settings": settings}
    run, curve = algorithm.build(algorithm.spec(env, own)), Curve(marks, episodes)
    if change:
        change(run, run.callbacks)
    algorithm.learn([run], [curve])
    return curve.metrics
