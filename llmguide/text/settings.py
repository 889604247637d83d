"""A text learner's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypedDict

from pydantic import Field, SkipValidation

from llmguide.arguments import AnyCase, Flag, Number, Whole
from llmguide.core import LanguageModel
from llmguide.models.tuning import SMALL_MODEL
from llmguide.options import Options, with_help

_FOR_TOKENS = {"blocks": 1, "batch_size": 16, "learning_rate": 3e-4, "pretrain": 100, "epochs": 1}

Count = Annotated[Whole, Field(ge=1, le=10**7)]
Share = Annotated[Number, Field(ge=0, le=1)]
Weight = Annotated[Number, Field(ge=0, le=1e6)]


@with_help
class Settings(Options):
    """What a `Learner` learns with, which it keeps as `settings`."""

    noun = "setting"

    mode: Annotated[Literal["frozen", "tokens"], AnyCase] = Field(
        "frozen",
        description="`frozen` trains small heads on a fixed model's features. `tokens` fine-tunes "
        "the model, which then writes its actions.",
    )
    model: SkipValidation[str | LanguageModel] = Field(
        SMALL_MODEL,
        description="`hf:<model or folder>`. `prompted` takes any model, and has the planners' "
        "default.",
    )
    pretrained: Flag = Field(True, description="False draws the weights at random, as a control.")
    blocks: Count = Field(
        2,
        description="The lowest blocks that give frozen features. In token mode, the top blocks "
        "that learn, with a default of 1.",
    )
    batch_size: Count = Field(128, description="The turns in an update. In token mode, 16.")
    learning_rate: Share = Field(1e-3, description="Adam's rate. In token mode, 0.0003.")
    online_rate: Share = Field(
        0.3, description="The share of that rate at which a learner goes on from its BC start."
    )
    gamma: Share = Field(0.9, description="The discount for each turn.")
    temperature: Weight = Field(
        1.0,
        description="Of the agent's sampling, outside training. 0 takes the likeliest action, and "
        "is the default of `prompted`.",
    )
    beta: Weight = Field(
        8.0,
        description="MC and ILQL add β·Q to the BC logits, with Q in standard deviations of the "
        "returns.",
    )
    conservatism: Weight = Field(0.03, description="The weight of MC's and ILQL's cross-entropy.")
    expectile: Share = Field(0.7, description="ILQL's τ.")
    keep: Share = Field(0.2, description="The share of episodes, by return, that a filter keeps.")
    pretrain: Whole = Field(
        300,
        ge=0,
        le=10**7,
        description="The BC updates that online learners start with. In token mode, 100.",
    )
    rollouts: Count = Field(32, description="The episodes in each online round.")
    epochs: Count = Field(2, description="The passes over a round. In token mode, 1.")
    kl: Weight = Field(
        0.005,
        description="The weight of the KL term to the BC start, for PPO and preference learners.",
    )
    entropy: Weight = Field(0.0, description="The weight of PPO's entropy bonus.")
    bc_weight: Weight = Field(0.0, description="The weight of a BC loss beside PPO's.")
    start_discount: Share = Field(
        1.0, description="PPO's discount rises from this to `gamma`. With a planner, it is 0.5."
    )
    rise_steps: Count = Field(1000, description="The episodes that this rise takes.")
    mixing: Share = Field(0.0375, description="The reference policy's share in MTPO-τ's mixture.")
    comparisons: Count = Field(
        1000, description="The judged pairs that an RLHF reward is fitted to."
    )

    @classmethod
    def for_method(
        cls, defaults: Mapping[str, object], shaped: bool, given: Mapping[str, object]
    ) -> Self:
        """`given`, over the `defaults` of a method, of the mode, and of a `shaped` reward."""
        for_mode = _FOR_TOKENS if cls.of(given).mode == "tokens" else {}
        return cls.of(
            {**for_mode, **defaults, **({"start_discount": 0.5} if shaped else {}), **given}
        )


class SettingKeywords(TypedDict, total=False):
    mode: str
    model: str | LanguageModel
    pretrained: bool
    blocks: int
    batch_size: int
    learning_rate: float
    online_rate: float
    gamma: float
    temperature: float
    beta: float
    conservatism: float
    expectile: float
    keep: float
    pretrain: int
    rollouts: int
    epochs: int
    kl: float
    entropy: float
    bc_weight: float
    start_discount: float
    rise_steps: int
    mixing: float
    comparisons: int
