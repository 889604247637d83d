"""The options of a language model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, TypedDict

from pydantic import BeforeValidator, Field

from llmguide.arguments import Flag, Number, Whole
from llmguide.options import Options

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
ROLE_CALLS = 10_000
"""The `max_calls` of a model that is asked anything other than plans, unless that is set."""


class ModelOptions(Options):
    """`load_model`'s."""

    noun = "model option"

    cache: Flag = Field(True, description="Keep the model's replies on disk, and reuse them.")
    transcript: Path | None = Field(
        None, description="A file to add every request and reply to, for `replay:<file>`."
    )
    timeout: Number = Field(
        60.0,
        gt=0,
        allow_inf_nan=False,
        description="The seconds that one call to a server may take, retries included.",
    )
    device: Annotated[str, BeforeValidator(str)] = Field(
        "auto",
        description="Where an `hf:` model runs: auto, or a torch device such as cpu or cuda:1.",
    )
    max_calls: Whole | None = Field(None, ge=0, description="A cap on the model's live calls.")
    max_tokens: Whole | None = Field(None, ge=0, description="A cap on their tokens in all.")
    max_seconds: Number | None = Field(None, ge=0, description="A cap on their time in all.")


class AskingOptions(ModelOptions):
    """For whatever puts questions to a model: a planner, a role or a text task."""

    reply_tokens: Whole = Field(
        256, ge=1, le=10**6, description="The length limit of one chat reply, thoughts included."
    )


class ModelKeywords(TypedDict, total=False):
    cache: bool
    transcript: str | os.PathLike[str] | None
    timeout: float
    device: str
    max_calls: int | None
    max_tokens: int | None
    max_seconds: float | None


class AskingKeywords(ModelKeywords, total=False):
    reply_tokens: int
