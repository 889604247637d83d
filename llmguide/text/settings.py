"""A text learner's settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, TypedDict

from pydantic import Field, SkipValidation

from llmguide.arguments import AnyCase, Flag, Number, Whole
from llmguide.core import LanguageModel
from llmguide.models.tuning import SMALL_MODEL
from llmguide.options import Options, with_help
from llmguide.text.episodes import Episode

_FOR_TOKENS = {"blocks": 1, "batch_size": 16, "learning_rate": 3e-4}
FOLLOW_THE_DATA = (
    "validation",
    "online_rate",
    "beta",
    "expectile",
    "weight_decay",
    "pretrain",
    "epochs",
    "start_kl",
)
"""Left out, they take `for_data`'s values. β stays None, and follows Q as that is learned."""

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
    validation: Number | None = Field(
        None,
        ge=0,
        le=1,
        description="The share of episodes that are held out, and not learned from. Left out, 0.1 "
        "for an offline learner.",
    )
    online_rate: Number | None = Field(
        None,
        ge=0,
        le=1,
        description="The share of the learning rate at which a learner goes on from its BC start.",
    )
    gamma: Share = Field(0.9, description="The discount for each turn.")
    temperature: Weight = Field(
        1.0,
        description="Of the agent's sampling, outside training. 0 takes the likeliest action, and "
        "is the default of `prompted`.",
    )
    beta: Number | None = Field(
        None,
        ge=0,
        le=1e6,
        description="MC and ILQL add β·Q to the BC logits, with Q in standard deviations of the "
        "returns.",
    )
    conservatism: Weight = Field(0.03, description="The weight of MC's and ILQL's cross-entropy.")
    expectile: Number | None = Field(None, ge=0, le=1, description="ILQL's τ.")
    weight_decay: Number | None = Field(
        None, ge=0, le=1e6, description="Of MC's and ILQL's heads, as in AdamW."
    )
    keep: Share = Field(0.2, description="The share of episodes, by return, that a filter keeps.")
    pretrain: Whole | None = Field(
        None,
        ge=0,
        le=10**7,
        description="The BC updates that online learners start with.",
    )
    rollouts: Count = Field(32, description="The episodes in each online round.")
    epochs: Whole | None = Field(None, ge=1, le=10**7, description="The passes over a round.")
    kl: Weight = Field(
        0.005,
        description="The weight of the KL term to the BC start, for PPO and preference learners.",
    )
    start_kl: Number | None = Field(
        None,
        ge=0,
        le=1e6,
        description="The weight of a second such term for PPO, which fades to 0 over `rise_steps`.",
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

    def chosen(self) -> dict[str, object]:
        """Those that were passed, but for any None."""
        return {name: value for name, value in self.given().items() if value is not None}

    def filled(self, values: Mapping[str, object]) -> Self:
        """With `values` in the place of each None."""
        return self.of({k: values.get(k) if v is None else v for k, v in self})

    def for_data(self, episodes: Sequence[Episode], offline: bool) -> dict[str, object]:
        """The settings that follow the number of turns, and the length of an episode."""
        turns, tokens = sum(len(each.turns) for each in episodes), self.mode == "tokens"
        length = turns / len(episodes)
        batches = self.rollouts * length / self.batch_size  # In an online round.
        return {
            "validation": 0.1 if offline else 0.0,
            # The bias of a high τ adds up along an episode, and in token mode along a turn too.
            "expectile": round(1 - _within((0.06 if tokens else 0.03) * length, 0.05, 0.3), 3),
            "weight_decay": round(min(1000 / turns, 3), 3),
            # More passes would learn a small data set's chance choices by heart.
            "pretrain": int(_within(15 * turns / self.batch_size, 30, 100 if tokens else 300)),
            # A round of short episodes has few batches, and so would make little progress.
            "online_rate": round(_within(0.5 / batches, 0.3, 1), 3),
            "epochs": round(_within(4 / batches, 1 if tokens else 2, 4)),
            "start_kl": round(0.5 * _within(1 / batches, 0, 1), 3),
        }


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class SettingKeywords(TypedDict, total=False):
    mode: str
    model: str | LanguageModel
    pretrained: bool
    blocks: int
    batch_size: int
    learning_rate: float
    validation: float
    online_rate: float
    gamma: float
    temperature: float
    beta: float
    conservatism: float
    expectile: float
    weight_decay: float
    keep: float
    pretrain: int
    rollouts: int
    epochs: int
    kl: float
    start_kl: float
    entropy: float
    bc_weight: float
    start_discount: float
    rise_steps: int
    mixing: float
    comparisons: int
