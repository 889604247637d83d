"""Carries out runs. A job and its results are plain values, so it needs no shared folder."""

from __future__ import annotations

import os
import platform
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.core import LLMGuideError, Planner
from llmguide.hardware import cpu_name
from llmguide.inputs import look_in
from llmguide.planners.factory import as_planner
from llmguide.planners.options import PlannerOptions
from llmguide.studies.arms import MODEL_FREE
from llmguide.studies.disclosure import hidden_state
from llmguide.studies.evaluations import Evaluations, marks
from llmguide.studies.roles import asks_model, build_role
from llmguide.studies.text_jobs import text_run
from llmguide.training.trainer import learn, prepare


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
            if is_text_run(job[0].settings):
                return [_text_result(task, folder / task.key) for task in job]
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
    return settings["planner"]["spec"] not in MODEL_FREE or asks_beside_planning(settings)


def asks_beside_planning(settings: Mapping[str, Any]) -> bool:
    return asks_model(settings.get("role", {})) or "asks" in settings["options"]


def is_text_run(settings: Mapping[str, Any]) -> bool:
    return "mode" in settings["options"]


def _set_up(task: Task, transcript: Path) -> None:
    look_in(task.folder)
    if task.replies:
        transcript.write_text(task.replies, "utf-8")


def _planner(task: Task, transcript: Path) -> Planner | None:
    options = dict(task.settings["planner"], seed=task.settings["seed"])
    spec = options.pop("spec")
    for identity in ("replies", "revision"):
        options.pop(identity, None)
    if spec not in MODEL_FREE:
        if task.replies:
            return as_planner(f"replay:{transcript}", PlannerOptions.of(options))
        options |= {"transcript": transcript, "device": task.settings["device"]}
    return as_planner(spec, PlannerOptions.of(options))


def _start(
    task: Task, transcript: Path, stack: ExitStack
) -> tuple[Evaluations, list[BaseCallback]]:
    given = task.settings
    _set_up(task, transcript)
    role = build_role(given, transcript, bool(task.replies)) if "role" in given else None
    run, callbacks = prepare(
        *(given["env"], given["algo"], given["steps"], _planner(task, transcript), given["seed"]),
        role,
        device=given["device"],
        settings=given["learner"],
        **given["options"],
    )
    stack.callback(run.model.get_env().close)
    episodes = given["eval_episodes"]
    venv = stack.enter_context(closing(run.acting_envs(episodes, levels=episodes)))
    evaluations = Evaluations(run, venv, marks(given))
    return evaluations, [*callbacks, evaluations]


def _result(
    task: Task, evaluations: Evaluations, transcript: Path, seconds: float
) -> dict[str, Any]:
    run = evaluations.run
    summary, device = run.summary(), run.model.device
    rates = run.episodes.achievement_rates(task.settings["steps"])
    return {
        **({"achievement_rates": rates} if rates and run.settings["goal"] is None else {}),
        **({"role": asdict(run.role.account)} if hasattr(run.role, "account") else {}),
        "unit": "env steps",
        "metrics": evaluations.metrics,
        **{key: summary[key] for key in ("episodes", "planning", "versions")},
        "policy_invariant": run.settings["policy_invariant"],
        "hidden_state": hidden_state(task.settings["env"], run) if run.planning else [],
        **_record(task, transcript, seconds, device),
    }


def _text_result(task: Task, transcript: Path) -> dict[str, Any]:
    start = time.perf_counter()
    _set_up(task, transcript)
    own, device = text_run(
        task.settings, _planner(task, transcript), transcript, bool(task.replies)
    )
    return own | _record(task, transcript, round(time.perf_counter() - start, 3), device)


def _record(task: Task, transcript: Path, seconds: float, device: torch.device) -> dict[str, Any]:
    return {
        "settings": task.settings,
        "seconds": seconds,
        "hardware": {
            "cpu": cpu_name(),
            "cores": os.cpu_count(),
            "system": platform.system(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
        "transcript": transcript.read_text("utf-8") if transcript.exists() else "",
    }
