"""What training leaves: the model, its episodes, and the account of its plans."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from llmguide.arguments import whole
from llmguide.core import Shown
from llmguide.outputs import replacing, writable_folder, write_text
from llmguide.shaping.guide import PlanningStats
from llmguide.training.episodes import Episodes
from llmguide.training.evaluation import MAX_EPISODES, play_held_out

FORMAT_VERSION = 1
FILES = ("model.zip", "episodes.csv", "run.json")
_PACKAGES = ("llmguide", "minigrid", "gymnasium", "stable-baselines3", "torch")


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}


@dataclass
class Run(Shown):
    """What `train` returns.

    Attributes:
        model: An SB3 model, or a `TabularQ`.
        episodes: The task's own result of each training episode.
        planning: As in `ShapedEnv`, or None with no planner.
        settings: All that it was trained with.
        seconds: The wall time of training.
        complete: False if it ended early.
    """

    model: Any
    settings: dict[str, Any]
    planning: PlanningStats | None
    acting_envs: Callable[..., VecEnv] = field(repr=False)
    episodes: Episodes = field(default_factory=Episodes)
    seconds: float = 0.0
    role: Any = field(default=None, repr=False)

    @property
    def complete(self) -> bool:
        return self.model.num_timesteps >= self.settings["steps"]

    def evaluate(self, episodes: int = 100, *, deterministic: bool = False) -> dict[str, float]:
        """The mean "return" and "success" in the real env, on seeds that training never uses.

        Actions are sampled by default, since a greedy policy with no memory can walk in circles.
        """
        count = whole("episodes", episodes, 1, MAX_EPISODES)
        with closing(self.acting_envs(count, compiled=False)) as venv:
            return play_held_out(self.model, venv, deterministic)

    def summary(self) -> dict[str, Any]:
        """The contents of run.json."""
        planning = self.planning and {**vars(self.planning), "cost": asdict(self.planning.cost)}
        last = {
            metric: float(self.episodes.curve(metric)[-1]) if len(self.episodes) else None
            for metric in ("return", "success")
        }
        return {
            "format": "llmguide-run",
            "version": FORMAT_VERSION,
            "complete": self.complete,
            "settings": self.settings,
            "steps": self.model.num_timesteps,
            "episodes": len(self.episodes),
            "last_100_episodes": last,
            "seconds": round(self.seconds, 3),
            "planning": planning,
            "versions": dict(_versions()),
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.zip, episodes.csv and run.json, in place of any that are there."""
        model, episodes, summary = (writable_folder(folder) / name for name in FILES)
        with replacing(model) as path:
            self.model.save(path)
        with replacing(episodes) as path, path.open("w", newline="") as file:
            log = self.episodes
            rows = zip(log.steps, log.returns, map(int, log.successes), strict=True)
            csv.writer(file).writerows([("step", "return", "success"), *rows])
        text = json.dumps(self.summary(), indent=2, default=lambda v: f"<{type(v).__name__}>")
        write_text(summary, text + "\n")
