"""The options of a planner."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llmguide.arguments import MAX_SEED, AnyCase, Flag, Whole
from llmguide.core import Level
from llmguide.models.options import AskingKeywords, AskingOptions

Strategy = Literal["guided", "stepwise", "repair", "unchecked", "shuffled"]


class PlannerOptions(AskingOptions):
    """`make_planner`'s."""

    noun = "planner option"

    strategy: Annotated[Strategy, AnyCase] = Field(
        "guided", description="How the model is asked. The last two are controls."
    )
    level: Annotated[Level, AnyCase] = Field(
        "subgoals", description="Plan in sub-goals, or in the env's own actions."
    )
    reuse: Flag = Field(
        True, description="Try a model's earlier checked plans on each level before asking it."
    )
    max_nodes: Whole | None = Field(
        None,
        ge=1,
        le=10**7,
        description="The states that a search may expand. Left out, it is 100 with a model. With "
        "none it is 1,000 on grids and for `uniform`, and 100,000 elsewhere.",
    )
    max_steps: Whole | None = Field(
        None,
        ge=1,
        le=10**7,
        description="The length of a `stepwise` plan. Left out, 20 sub-goals or 30 actions.",
    )
    max_tries: Whole | None = Field(
        None,
        ge=1,
        le=10**7,
        description="The replies for one `stepwise` step, or for one `repair`. Left out, it is 5, "
        "or 10 for a `stepwise` plan in actions.",
    )
    seed: Whole = Field(0, ge=0, le=MAX_SEED, description="The seed of the `shuffled` control.")


class StrategyKeywords(AskingKeywords, total=False):
    strategy: str
    level: str
    reuse: bool
    max_nodes: int | None
    max_steps: int | None
    max_tries: int | None


class PlannerKeywords(StrategyKeywords, total=False):
    seed: int
