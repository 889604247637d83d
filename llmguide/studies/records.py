"""What the files in a study's folder must hold. A key that is not declared here is kept, unread."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from llmguide.core import Record

Count = Annotated[int, Field(ge=0, le=2**63)]
Positive = Annotated[int, Field(ge=1, le=2**63)]
Finite = Annotated[float, Field(ge=-1e100, le=1e100)]


class Stored(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    @classmethod
    def fault(cls, record: Record) -> str:
        """The first thing that is wrong with it, if any is."""
        try:
            cls.model_validate(record)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place, fault = ".".join(map(str, first["loc"])), first.get("ctx", {}).get("error")
            return str(fault or f"{place:.100}: {first['msg'].lower()}")
        return ""


class Place(Stored):
    env: str
    algo: str
    arm: str
    seed: Count
    key: Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]


class Tuned(Stored):
    """What `llmguide tune` did for one arm and learner.

    Attributes:
        trials: How many settings it tried, the `pruned` and the `failed` ones included.
        runs: How many runs those took, with their `steps` and their `seconds` in all.
        seeds: Of those runs.
        space: For each setting that was searched, its range in words.
        best: The values that it chose. It is empty if none beat the arm as it was written.
        edited: Whether the arm's settings, or the envs, were changed since.
    """

    arm: str
    algo: str
    trials: Count
    pruned: Count
    failed: Count
    runs: Count
    steps: Count
    seconds: Finite
    seeds: list[Count]
    space: dict[str, str]
    best: dict[str, object]
    edited: bool = False


class Schedule(Stored):
    steps: Positive


class Index(Stored):
    """study.json. `code_folder` is the study file's, relative to this one."""

    method: Positive = 1
    title: str
    steps: Positive
    eval_episodes: Positive
    first_evaluation: Positive | None = None
    threshold: Finite | None
    metric: str
    unit: str = ""
    baseline: str
    code_folder: str = ""
    tuning: list[Tuned] = []
    schedules: list[Schedule] = []
    runs: Annotated[list[Place], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_a_full_grid(self) -> Self:
        places = {(run.env, run.algo, run.arm, run.seed) for run in self.runs}
        envs, algos, arms, _ = map(set, zip(*places, strict=True))
        if len(places) < len(self.runs):
            raise ValueError("a run is listed twice")
        if len({place[:3] for place in places}) < len(envs) * len(algos) * len(arms):
            raise ValueError("it lacks the runs of an env, a learner or an arm")
        if self.baseline not in arms:
            raise ValueError("its baseline is none of its arms")
        return self


class Spent(Stored):
    model_config = ConfigDict(extra="forbid")
    calls: Count
    prompt_tokens: Count
    completion_tokens: Count
    seconds: Finite
    reused: Count


class Example(Stored):
    situation: str
    exchange: list[Annotated[list[str], Field(min_length=2, max_length=2)]]
    plan: list[str] | None
    source: str
    failure: str = ""


class Planning(Stored):
    episodes: Count
    unplanned: Count
    sources: dict[str, Count]
    cost: Spent
    examples: list[Example]


class Asking(Stored):
    source: str
    questions: Count
    unreadable: Count
    cost: Spent


class Anchors(Stored):
    metric: str
    worst: float
    data: float
    best: float


class CodeFile(Stored):
    """`name` is its path below the folder that it was imported from, or is empty."""

    path: str
    name: str
    digest: str


class Code(Stored):
    """`folder` is where the study file was when the run was made."""

    folder: str
    files: list[CodeFile]


class PlanStep(Stored):
    """One place in the plans of an evaluation's episodes, which may differ from level to level.

    Attributes:
        names: Each sub-goal that stood there, with the number of plans in which it did.
        stalled: The episodes that failed, and got as far as working on this place but no further.
    """

    names: dict[str, Count]
    stalled: Count


class Stalls(Stored):
    """Where the trained agent's `episodes` ended, along plans that `search` made to measure it.

    Each one has `finished`, or is `unplanned`, or has stalled at one of the `steps`.
    """

    episodes: Count
    finished: Count
    unplanned: Count
    steps: list[PlanStep]


class Resumed(Stored):
    """A run went on from a checkpoint at `step`, which was made under a budget of `steps`.

    `inexact` says why it may differ from an undisturbed run, and is empty if it does not.
    """

    step: Count
    steps: Count
    inexact: str


class Failed(Stored):
    error: str


class Finished(Stored):
    """Runs of earlier releases lack the keys from `times` on.

    Attributes:
        times: The wall time at each of the evaluations in `metrics`, in seconds.
        stalls: Or else the reason why they were not measured.
        graph: What `FromDescription` had learned at the end.
        own_method: The user's `wrapper`, `callback`, `policy` or `algo`, as `module:attribute`.
        wrapper_evaluated: Whether that wrapper was around the evaluation's envs too.
        steps_inside: The steps that the task took under that wrapper, which may take its own.
    """

    metrics: dict[str, Annotated[list[float], Field(min_length=1)]]
    success_from: str | None = None
    held_out: bool = False
    seconds: Finite
    policy_invariant: bool
    hidden_state: list[str]
    settings: dict[str, object]
    versions: dict[str, object]
    hardware: dict[str, object]
    planning: Planning | None
    role: Asking = Field(None)  # type: ignore[assignment]  # It may be left out, but not null.
    anchors: Anchors | None = None
    achievement_rates: dict[str, Annotated[float, Field(ge=0, le=100)]] | None = None
    code: Code | None = None
    times: list[Finite] | None = None
    stalls: Stalls | str | None = None
    graph: dict[str, object] | None = None
    own_method: dict[str, str] = {}
    wrapper_evaluated: bool = False
    steps_inside: Count | None = None
    resumed: list[Resumed] = []

    @model_validator(mode="after")
    def _has_whole_curves(self) -> Self:
        released = "code" not in self.model_fields_set  # Every run then had a rate of success.
        for name in ("step", "return", *["success"] * bool(self.success_from or released)):
            if name not in self.metrics:
                raise ValueError(f"metrics.{name} is missing")
        steps = self.metrics["step"]
        if steps != sorted(steps) or not all(0 <= step <= 2**63 for step in steps):
            raise ValueError("metrics.step is not a rising list of counts")
        if self.times is not None and len(self.times) != len(steps):
            raise ValueError("times does not have one value for each step")
        for name, values in self.metrics.items():
            if len(values) != len(steps):
                raise ValueError(f"metrics.{name} does not have one value for each step")
            if not (name.isidentifier() and len(name) <= 100):  # Its figure is named after it.
                raise ValueError(f"{name[:100]!r} is no name of a metric")
        return self
