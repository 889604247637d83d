"""The keys of a study that hold for all of it."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from llmguide.arguments import AnyCase, Flag, Number, Whole
from llmguide.options import Options
from llmguide.training.run import MAX_EPISODES
from llmguide.training.spec import ALGO, RunOptions

VERSION = 1
MAX_RUNS, MAX_ENVS, MAX_ARMS = 100_000, 200, 20
SET_BY_THE_STUDY = ("seed", "device", "transcript")
"""Options of a planner or a role that an arm cannot set."""


class Schedule(Options):
    """Those that decide a run's result, and so go into its key."""

    steps: Annotated[
        Whole,
        RunOptions.model_fields["steps"],
        Field(description="How many env steps each run trains for."),
    ]
    evaluations: Whole = Field(
        20, ge=1, le=1000, description="How many times a run is evaluated after step 0."
    )
    first_evaluation: Whole | None = Field(
        None,
        ge=1,
        le=10**12,
        description="The step of the first of them. The rest are then spaced by a fixed factor.",
    )
    eval_episodes: Whole = Field(
        50, ge=1, le=MAX_EPISODES, description="The episodes in each evaluation."
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field(
        "auto", description="Where runs train."
    )

    def marks(self) -> list[int]:
        """The steps to evaluate at, after 0."""
        steps, count = self.steps, self.evaluations
        if self.first_evaluation:
            return np.geomspace(steps, self.first_evaluation, count)[::-1].round().tolist()
        return [-(-steps * each // count) for each in range(1, count + 1)]


class StudyOptions(Schedule):
    envs: object = Field(description=f"One env id or `module:name`, or a list of up to {MAX_ENVS}.")
    arms: object = Field(description=f"Up to {MAX_ARMS} named tables, each with a run's options.")
    algos: object = Field([ALGO], description="One learner's name, or a list of them.")
    seeds: object = Field(10, description="A count n for the seeds 0 to n − 1, or a list of seeds.")
    metric: Annotated[str, AnyCase] = Field(
        "success", description="What decides that a run is solved, such as `success` or `return`."
    )
    threshold: Number = Field(
        0.9, ge=-1e12, le=1e12, description="The value of `metric` that counts as solved."
    )
    baseline: str | None = Field(
        None, description="The arm that the others are compared with. Left out, the first."
    )
    title: str = Field("Sample efficiency", description="The report's heading.")
    runs_per_gpu: Whole = Field(
        16, ge=1, le=1024, description="How many seeds train as one batch on a GPU."
    )
    keep_models: Flag = Field(True, description="Keep each run's final model, for `llmguide.load`.")
    checkpoint_every: Whole | None = Field(
        None,
        ge=0,
        le=10**12,
        description="The steps between a run's checkpoints, or 0 for none. Left out, they go by "
        "the clock.",
    )
    folder: str = Field(
        ".", description="Where your modules and relative paths are looked up, from the file."
    )
    tune_seeds: Whole = Field(
        3, ge=1, le=100, description="For `tune`: the seeds of a trial that is not pruned."
    )
    tune_steps: Whole | None = Field(
        None, ge=1, le=10**12, description="For `tune`: the steps of each run. Left out, `steps`."
    )
    tune_batch: Whole = Field(
        4, ge=1, le=1000, description="For `tune`: how many trials of an arm run side by side."
    )
    space: object = Field(None, description="For `tune`: a table of the ranges to search.")
    tuned: object = Field(None, description="What `tune` did. It writes this itself.")
    version: object = Field(VERSION, description="The version of the file's format.")
