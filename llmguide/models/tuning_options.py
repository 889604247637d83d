"""The options of a model that is fine-tuned. They can be read without torch."""

from __future__ import annotations

from typing import Annotated, TypedDict

from pydantic import BeforeValidator, Field

from llmguide.arguments import Flag, Number, Whole
from llmguide.options import Options


class TuningOptions(Options):
    noun = "tuning option"

    pretrained: Flag = Field(
        default=True, description="False draws the weights at random, as a control."
    )
    blocks: Whole = Field(
        default=2, ge=1, le=999, description="How many of the model's top blocks learn."
    )
    learning_rate: Number = Field(default=2e-4, ge=0, le=1, description="Adam's learning rate.")
    device: Annotated[str, BeforeValidator(str)] = Field(
        default="auto",
        description="Where the model runs: auto, or a torch device such as cpu or cuda:1.",
    )


class TuningKeywords(TypedDict, total=False):
    pretrained: bool
    blocks: int
    learning_rate: float
    device: str
