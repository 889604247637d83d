"""The options of an env: `wrap`'s, `make`'s and `make_vec`'s. Each includes those before it."""

from __future__ import annotations

from typing import Annotated, Literal, TypedDict

from pydantic import Field, SkipValidation

from llmguide.arguments import AnyCase, Flag, Number, Whole
from llmguide.core import RouteSpec, SuccessSpec
from llmguide.options import Options

GAMMA, N_ENVS, HELD_OUT = 0.99, 16, 100
POTENTIALS = ("dense", "subgoals", "map")
"""The shapings that cannot change the optimal policy, other than "none"."""

UnplannedShare = Annotated[
    Number,
    Field(
        ge=0,
        le=1,
        description="The share of episodes that may run unshaped for want of a plan. Past it, "
        "`reset` raises `NoPlanError`.",
    ),
]


class ShapingOptions(Options):
    gamma: Number = Field(GAMMA, ge=0.01, le=1, description="The learner's final discount.")
    shaping: Annotated[Literal["dense", "subgoals", "map", "medic", "none"], AnyCase] = Field(
        "dense",
        description="What is added to the reward. `dense`, `subgoals` and Crafter's `map` are "
        "potentials. `medic` is a bonus that can change the optimal policy. `none` only plans.",
    )
    subgoal_obs: Flag = Field(
        False,
        description="Add the current sub-goal to the observation. The policy then needs a planner.",
    )
    max_unplanned: UnplannedShare = 0.0
    repair: Flag = Field(
        True,
        description="While one of llmguide's SB3 learners trains, lead the shaping around steps "
        "of your abstraction that keep failing in the real env.",
    )
    abstraction: SkipValidation[RouteSpec] = Field(
        None,
        description="For an env that llmguide cannot read by itself: an object from "
        "`llmguide.abstractions`, or its name as `module:attribute`.",
    )
    goal: str | None = Field(
        None, description="For Crafter: one achievement, which becomes the env's sparse goal."
    )
    success: SkipValidation[SuccessSpec] = Field(
        None,
        description="What tells that an episode has succeeded: the name of an `info` key, or a "
        "function of `(obs, reward, terminated, info)`, or its name as `module:attribute`.",
    )
    masks: Annotated[Literal["env", "abstraction"], AnyCase] = Field(
        "env",
        description="Where maskable PPO gets the legal actions: from the `env`, or from its "
        "`abstraction`, which can change the optimal policy.",
    )


class EnvOptions(ShapingOptions):
    slip: Number = Field(
        0.0, ge=0, le=1, description="The chance that an action is replaced by a random one."
    )
    view: Annotated[Literal["agent", "full"], AnyCase] = Field(
        "agent", description="On a grid: observe the agent's own view, or the whole level."
    )
    frames: Whole = Field(
        1, ge=1, le=64, description="On a grid: how many of the last observations are stacked."
    )

    @property
    def flat(self) -> bool:
        """Whether observations are flattened."""
        return True


class VectorOptions(EnvOptions):
    n_envs: Whole = Field(N_ENVS, ge=1, le=2**16, description="How many envs run side by side.")
    levels: Whole = Field(
        10_000,
        ge=1,
        le=10**6,
        description="How many levels the compiled grid env makes, before it plays them again.",
    )
    held_out: Whole = Field(
        HELD_OUT,
        ge=0,
        le=4096,
        description="Training skips the layouts of this many evaluation seeds, and of at least "
        "100, if the env has them to spare. With 0 it skips none.",
    )
    compiled: bool | None = Field(
        None,
        description="Use the fast compiled env. Left out, it is used wherever there is one.",
    )


class ShapingKeywords(TypedDict, total=False):
    shaping: str
    subgoal_obs: bool
    max_unplanned: float
    repair: bool
    abstraction: RouteSpec
    goal: str | None
    success: SuccessSpec
    masks: str


class EnvKeywords(ShapingKeywords, total=False):
    gamma: float
    slip: float
    view: str
    frames: int


class VectorKeywords(EnvKeywords, total=False):
    levels: int
    held_out: int
    compiled: bool | None
