"""Carries out runs. A job and its results are plain values, so it needs no shared folder."""

from __future__ import annotations

import os
import platform
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from llmguide import registry
from llmguide import user_code as code
from llmguide.core import LLMGuideError, Record
from llmguide.envs.sources import SHIPPED
from llmguide.hardware import cpu_name
from llmguide.inputs import exit_text, look_in
from llmguide.models.options import ROLE_CALLS
from llmguide.models.scope import run_scope
from llmguide.models.transcript import transcript_text
from llmguide.planners.factory import asks_model
from llmguide.planners.options import PlannerOptions
from llmguide.studies.options import Schedule
from llmguide.training.algorithm import Algorithm
from llmguide.training.curve import Curve
from llmguide.training.run import Run


@dataclass(frozen=True)
class Task:
    """`replies` is a transcript's text, to be used in place of the model.

    `folder` is the study file's, where the user's `modules` may lie.
    """

    key: str
    algorithm: Algorithm
    settings: Record
    replies: str = ""
    folder: str = ""
    modules: frozenset[str] = frozenset()
    on_cpu: bool = False

    @property
    def device(self) -> str:
        """A CPU worker keeps its models off the GPU too, whatever the study's `device` is."""
        return "cpu" if self.on_cpu else self.settings["device"]


Job = list[Task]
"""Runs that differ in their seed alone, which a GPU trains as one batch."""


def execute(job: Job) -> list[Record]:
    """A result for each task, or an "error". One thread, so that a seed repeats anywhere."""
    torch.set_num_threads(1)
    start = time.perf_counter()
    if _is_users(job[0]):
        code.watch()
    algorithm, schedule = job[0].algorithm, Schedule.among(job[0].settings)
    try:
        with ExitStack() as stack:
            stack.enter_context(run_scope(job[0].device))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            runs, curves = [], [Curve(schedule.marks(), schedule.eval_episodes) for _ in job]
            for task in job:
                runs.append(_built(task, folder / task.key))
                stack.callback(algorithm.close, runs[-1])
            algorithm.learn(runs, curves)
            seconds = round((time.perf_counter() - start) / len(job), 3)
            return [
                {
                    **_result(task, run, folder / task.key),
                    "metrics": curve.metrics,
                    "seconds": seconds,
                }
                for task, run, curve in zip(job, runs, curves, strict=True)
            ]
    except (Exception, SystemExit) as error:
        if len(job) > 1:
            return [result for task in job for result in execute([task])]
        if isinstance(error, SystemExit):
            return [{"error": exit_text(error.code)}]
        kind = "" if isinstance(error, LLMGuideError) else f"{type(error).__name__}: "
        return [{"error": f"{kind}{error}"}]


def uses_model(settings: Record) -> bool:
    return asks_model(settings["planner"]["spec"]) or calls_beside_planning(settings) is not None


def calls_beside_planning(settings: Record) -> int | None:
    """The cap on the calls of a role's model or of the algorithm's, if the run asks one."""
    if "role" in settings and registry.load(registry.ROLE_TABLE)(settings["role"]).asks_model:
        return settings["role"].get("max_calls", ROLE_CALLS)
    if "model_options" in settings["options"]:
        return settings["options"]["model_options"].get("max_calls", ROLE_CALLS)
    return None


def _is_users(task: Task) -> bool:
    """Whether it can run code of the user's. Another run's module may have registered its env."""
    return bool(task.modules) or task.settings["env"] not in SHIPPED


def _built(task: Task, transcript: Path) -> Run:
    settings, replayed, role = task.settings, bool(task.replies), None
    look_in(task.folder)
    if replayed:
        transcript.write_text(task.replies, "utf-8")
    given = {"steps": settings["steps"], "seed": settings["seed"], "device": task.device}
    if "role" in settings:
        table = registry.load(registry.ROLE_TABLE)(settings["role"])
        role = table.build(given["seed"], given["device"], transcript, replayed)
    given |= {
        "planner": settings["planner"]["spec"],
        **PlannerOptions.among(settings["planner"]).given(),
    }
    if asks_model(given["planner"]):
        given |= {"planner": f"replay:{transcript}"} if replayed else {"transcript": transcript}
    given |= task.algorithm.restored(settings, transcript, replayed)
    return task.algorithm.build(task.algorithm.spec(settings["env"], given, role))


def _result(task: Task, run: Run, transcript: Path) -> Record:
    summary, device = run.summary(), run.model.device
    return {
        **task.algorithm.results(run),
        "planning": summary["planning"],
        "cuda_graphs": summary["cuda_graphs"],
        "models": summary["models"],
        "versions": summary["versions"],
        "policy_invariant": run.settings["policy_invariant"],
        "settings": task.settings,
        "code": code.imported(task.modules, task.folder) if _is_users(task) else None,
        "hardware": {
            "cpu": cpu_name(),
            "cores": os.cpu_count(),
            "system": platform.system(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
        "transcript": transcript_text(transcript) if transcript.exists() else "",
    }
