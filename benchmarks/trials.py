"""The start of one training run, with its held-out curve, for scripts that compare settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from llmguide.models import DEFAULT_MODEL
from llmguide.studies.evaluations import Evaluations
from llmguide.training.options import TRAIN_KEYS
from llmguide.training.run import Run
from llmguide.training.trainer import learn, prepare

GRID = {"slip": 0.1, "levels": 1000}
_OWN = (*TRAIN_KEYS, "shaping", "subgoal_obs")

Change = Callable[[Run, list[BaseCallback]], None]


class _Until(BaseCallback):
    def __init__(self, over: Callable[[], bool]) -> None:
        super().__init__()
        self._over = over

    def _on_step(self) -> bool:
        return not self._over()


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
    run, callbacks = prepare(env, algo, budget, planner, seed, settings=settings, **own)
    if change:
        change(run, callbacks)
    played = Evaluations(run, run.acting_envs(episodes, levels=episodes), list(marks))
    until = _Until(lambda: played.metrics["step"][-1] >= marks[-1])
    learn([run], [[*callbacks, played, until]], False)
    return played.metrics
