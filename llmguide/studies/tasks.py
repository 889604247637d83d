"""One run of a study as plain values, and what its worker sends back. It needs no shared folder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llmguide import registry
from llmguide.core import Record
from llmguide.models.options import ROLE_CALLS
from llmguide.planners.factory import asks_model
from llmguide.planners.options import PlannerOptions
from llmguide.training.algorithm import Algorithm
from llmguide.training.spec import RunSpec


@dataclass(frozen=True)
class Task:
    """Only its `settings`, its `replies` and its `checkpoint` decide its result.

    Attributes:
        algorithm: On the way to a worker it is None if it is the user's, whose module the worker
            must first be able to find.
        replies: A transcript's text, to be used in place of the model.
        folder: The study file's, where the user's `modules` may lie.
        place: Its env, learner, arm and seed, for whoever watches.
        model_folder: Where a worker on this machine puts the model. Any other sends it back.
        checkpoint: What it goes on from. It is read from `starts_from` as the task is sent.
        logs: Whether it sends its scalars.
        measures_stalls: Whether it finds out where along the plan its episodes end.
        records: Whether it records an episode.
        yardstick: The abstraction to do those two with, if it has none of its own.
    """

    key: str
    algorithm: Algorithm
    settings: Record
    replies: str = ""
    folder: str = ""
    modules: frozenset[str] = frozenset()
    on_cpu: bool = False
    place: tuple[str, str, str, int] = ("", "", "", 0)
    keeps_model: bool = False
    model_folder: Path | None = None
    checkpoint_every: int | None = 0
    starts_from: str | None = None
    checkpoint: bytes = b""
    logs: bool = False
    measures_stalls: bool = False
    records: bool = False
    yardstick: str | None = None

    @property
    def imports(self) -> frozenset[str]:
        return self.modules | {self.yardstick.partition(":")[0]} if self.yardstick else self.modules

    @property
    def device(self) -> str:
        """A CPU worker keeps its models off the GPU too, whatever the study's `device` is."""
        return "cpu" if self.on_cpu else self.settings["device"]


Job = list[Task]
"""Runs that differ in their seed alone, which a GPU trains as one batch."""


class Progress(NamedTuple):
    """The first of a run has the step that it starts from."""

    key: str
    step: int
    note: str


class Scalars(NamedTuple):
    key: str
    step: int
    values: dict[str, float]


class Checkpoint(NamedTuple):
    key: str
    packed: bytes


class Result(NamedTuple):
    """For one that cannot wait until its job ends."""

    key: str
    record: Record


class Recorded(NamedTuple):
    key: str
    suffix: str
    contents: bytes


class Remark(NamedTuple):
    key: str
    text: str


def uses_model(settings: Record) -> bool:
    return asks_model(settings["planner"]["spec"]) or calls_beside_planning(settings) is not None


def calls_beside_planning(settings: Record) -> int | None:
    """The cap on the calls of a role's model or of the algorithm's, if the run asks one."""
    if "role" in settings and registry.load(registry.ROLE_TABLE)(settings["role"]).asks_model:
        return settings["role"].get("max_calls", ROLE_CALLS)
    if "model_options" in settings["options"]:
        return settings["options"]["model_options"].get("max_calls", ROLE_CALLS)
    return None


def spec_of(
    algorithm: Algorithm, settings: Record, device: str, transcript: Path | None, replayed: bool
) -> RunSpec:
    """A model's replies are written to `transcript`, or if `replayed` are read from it."""
    given, role = {"steps": settings["steps"], "seed": settings["seed"], "device": device}, None
    if "role" in settings:
        table = registry.load(registry.ROLE_TABLE)(settings["role"])
        role = table.build(given["seed"], device, transcript, replayed)
    given |= {
        "planner": settings["planner"]["spec"],
        **PlannerOptions.among(settings["planner"]).given(),
    }
    if asks_model(given["planner"]):
        given |= {"planner": f"replay:{transcript}"} if replayed else {"transcript": transcript}
    given |= algorithm.restored(settings, transcript, replayed)
    return algorithm.spec(settings["env"], given, role)
