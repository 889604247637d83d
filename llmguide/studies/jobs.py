"""Carries out runs. A job and its results are plain values, so it needs no shared folder."""

from __future__ import annotations

import os
import platform
import tempfile
import time
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.abstractions import route_for
from llmguide.abstractions.crafter.reader import CrafterRoute
from llmguide.core import LLMGuideError, Planner
from llmguide.envs.registry import create
from llmguide.hardware import cpu_name
from llmguide.inputs import look_in
from llmguide.planners.factory import as_planner
from llmguide.training.evaluation import play_held_out
from llmguide.training.run import Run
from llmguide.training.trainer import learn, prepare

_POTENTIAL_READS = ["whole grid", "step count", "mission progress", "visited sub-goals"]
_BONUS_READS = ["the plan's views and actions"]
_CRAFTER_MAPS = ("the part of the map seen so far", "the whole map")


@dataclass(frozen=True)
class Task:
    """`replies` is a transcript's text, to be used in place of the model.

    `folder` is the study file's, where its own modules may lie.
    """

    key: str
    settings: Mapping[str, Any]
    replies: str = ""
    folder: str = ""


Job = list[Task]
"""Runs that differ in their seed alone, which a GPU trains as one batch."""


def execute(job: Job) -> list[dict[str, Any]]:
    """A result for each task, or an "error". One thread, so that a seed repeats anywhere."""
    torch.set_num_threads(1)
    start = time.perf_counter()
    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            started = [_start(task, folder / task.key, stack) for task in job]
            learn([each.run for each, _ in started], [calls for _, calls in started], False)
            seconds = round((time.perf_counter() - start) / len(job), 3)
            pairs = zip(job, started, strict=True)
            return [_result(t, each, folder / t.key, seconds) for t, (each, _) in pairs]
    except Exception as error:
        if len(job) > 1:
            return [result for task in job for result in execute([task])]
        kind = "" if isinstance(error, LLMGuideError) else f"{type(error).__name__}: "
        return [{"error": f"{kind}{error}"}]


def uses_model(settings: Mapping[str, Any]) -> bool:
    return settings["planner"]["spec"] not in ("none", "search", "uniform")


def _planner(task: Task, transcript: Path) -> Planner | None:
    options = dict(task.settings["planner"], seed=task.settings["seed"])
    spec = options.pop("spec")
    for identity in ("replies", "revision"):
        options.pop(identity, None)
    if task.replies:
        transcript.write_text(task.replies, "utf-8")
        return as_planner(f"replay:{transcript}", **options)
    if uses_model(task.settings):
        options |= {"transcript": transcript, "device": task.settings["device"]}
    return as_planner(spec, **options)


def _start(
    task: Task, transcript: Path, stack: ExitStack
) -> tuple[Evaluations, list[BaseCallback]]:
    given = task.settings
    look_in(task.folder)
    run, callbacks = prepare(
        *(given["env"], given["algo"], given["steps"], _planner(task, transcript), given["seed"]),
        device=given["device"],
        settings=given["learner"],
        **given["options"],
    )
    stack.callback(run.model.get_env().close)
    episodes = given["eval_episodes"]
    venv = stack.enter_context(closing(run.acting_envs(episodes, levels=episodes)))
    evaluations = Evaluations(run, venv, marks(given))
    return evaluations, [*callbacks, evaluations]


def marks(settings: Mapping[str, Any]) -> list[int]:
    """The steps to evaluate at, after 0. With a first one given, they grow by a fixed factor."""
    steps, count = settings["steps"], settings["evaluations"]
    if "first_evaluation" in settings:
        return np.geomspace(steps, settings["first_evaluation"], count)[::-1].round().tolist()
    return [-(-steps * each // count) for each in range(1, count + 1)]


class Evaluations(BaseCallback):
    """Plays the held-out levels before training, and after the update that passes each mark."""

    def __init__(self, run: Run, venv: Any, marks: list[int]) -> None:
        super().__init__()
        self.run, self._venv, self._marks = run, venv, marks
        self.metrics: dict[str, list[float]] = {"step": [], "success": [], "return": []}
        self._passed = -1

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        step = self.model.num_timesteps
        passed = bisect_right(self._marks, step)
        if passed > self._passed:
            self._passed = passed
            for name, value in {"step": step, **play_held_out(self.model, self._venv)}.items():
                self.metrics[name].append(value)

    def _on_training_end(self) -> None:
        self._on_rollout_start()


def _hidden_state(env_id: str, run: Run) -> list[str]:
    """What the guidance reads beyond the agent's present observation."""
    venv, shaping = run.model.get_env(), run.settings["shaping"]
    if abstraction := getattr(venv, "abstraction", None):
        return list(abstraction.hidden_state)
    if hasattr(venv, "layout"):
        return _BONUS_READS if shaping == "medic" else _POTENTIAL_READS
    if isinstance(route_for(create(env_id), run.settings["abstraction"]), CrafterRoute):
        return [_CRAFTER_MAPS[shaping == "map"], "achievements", "creatures' wounds"]
    return ["whatever its abstraction reads"]


def _result(
    task: Task, evaluations: Evaluations, transcript: Path, seconds: float
) -> dict[str, Any]:
    run = evaluations.run
    summary, device = run.summary(), run.model.device
    rates = run.episodes.achievement_rates(task.settings["steps"])
    return {
        **({"achievement_rates": rates} if rates and run.settings["goal"] is None else {}),
        "settings": task.settings,
        "unit": "env steps",
        "metrics": evaluations.metrics,
        **{key: summary[key] for key in ("episodes", "planning", "versions")},
        "seconds": seconds,
        "policy_invariant": run.settings["policy_invariant"],
        "hidden_state": _hidden_state(task.settings["env"], run) if run.planning else [],
        "hardware": {
            "cpu": cpu_name(),
            "cores": os.cpu_count(),
            "system": platform.system(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
        "transcript": transcript.read_text("utf-8") if transcript.exists() else "",
    }
