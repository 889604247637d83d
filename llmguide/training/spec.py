"""All that decides a run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Protocol, Self, cast

import gymnasium as gym
from pydantic import BeforeValidator, Field, SkipValidation, model_validator

from llmguide.arguments import MAX_SEED, Whole
from llmguide.core import EnvSource, InputError, Planner, Record, SuccessSpec
from llmguide.models import DEFAULT_MODEL
from llmguide.options import Options
from llmguide.planners.factory import PlannerSpec, is_none
from llmguide.planners.options import PlannerOptions
from llmguide.success import name_of_success

METHOD = 4
"""It rises whenever the same settings would give other results: with a new recipe, default or rule
of success. A study's folder holds runs of one method only."""

ALGO, STEPS = "ppo", 200_000


class Role(Protocol):
    """A reward or a memory from a model, around a run's envs.

    One that has a `caption` wraps each env, and any other wraps the vector env.
    """

    policy_invariant: bool
    arguments: Mapping[str, object]

    def wrap(self, env: gym.Env) -> gym.Env: ...

    def record(self) -> Record: ...


class RunOptions(Options):
    algo: str = Field(
        ALGO,
        description="The learner: `ppo`, `a2c`, `dqn`, `sac`, `recurrent_ppo`, `maskable_ppo`, "
        "tabular `q`, or your own as `module:attribute`.",
    )
    steps: Whole = Field(
        STEPS,
        ge=1,
        le=10**12,
        description="How many env steps to train for. They are rounded up to whole rollouts.",
    )
    seed: Whole = Field(0, ge=0, le=MAX_SEED, description="The seed of the levels and the learner.")
    planner: SkipValidation[PlannerSpec] = Field(
        DEFAULT_MODEL,
        description="`hf:<model or folder>`, `openai:<model>`, `replay:<file>`, `search`, "
        "`uniform`, or `none` for no shaping.",
    )
    device: Annotated[str, BeforeValidator(str)] = Field(
        "auto", description="Where the policy and a local model run: auto, cpu, cuda or cuda:N."
    )


class RunSpec(RunOptions):
    """`Algorithm.spec` makes one from a flat list of names, which each part has its share of.

    Attributes:
        env_options: The algorithm says which it takes.
        planner_options: For a planner that is given by name, or another model that the run asks.
        own: The algorithm's own options.
        learned: What a costly abstraction found in a saved run, which then is not found again.
        replies: A transcript that lies in a temporary folder, and so goes into its checkpoints.
    """

    env: SkipValidation[EnvSource]
    env_options: SkipValidation[Options]
    planner_options: SkipValidation[PlannerOptions]
    own: SkipValidation[Options]
    role: SkipValidation[Role | None] = None
    learned: SkipValidation[Record | None] = None
    replies: Path | None = None

    @property
    def options(self) -> dict[str, object]:
        """The env's and the algorithm's, by name."""
        return {**dict(self.env_options), **dict(self.own)}

    @model_validator(mode="after")
    def _planner_takes_its_options(self) -> Self:
        unused = self.planner_options.given().keys() - RunOptions.model_fields
        if unused and isinstance(self.planner, Planner):
            raise InputError(f"This planner is built already. Pass {min(unused)} to make_planner.")
        return self

    def record(self, planner: str) -> Record:
        """For run.json. A planner that was passed as an object does not tell its options."""
        env, named = self.env, isinstance(self.planner, str) and not is_none(self.planner)
        given = cast(SuccessSpec, self.options.get("success"))
        left_out = {"transcript", *RunOptions.model_fields}
        return {
            "env": env if isinstance(env, str) else getattr(env, "__name__", "a function"),
            **{name: getattr(self, name) for name in RunOptions.model_fields},
            "planner": planner,
            "planner_options": self.planner_options.model_dump(exclude=left_out) if named else None,
            "role": self.role and self.role.record(),
            **self.options,
            **({"success": name_of_success(given)} if given else {}),
        }
