"""The options of a language model."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field

from llmguide.arguments import AnyCase, Flag, Number, Whole
from llmguide.core import InputError
from llmguide.options import Options

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
ROLE_CALLS = 10_000
"""The `max_calls` of a model that is asked anything other than plans, unless that is set."""

_NOT_EXTRA = {"api_key", "max_completion_tokens", "max_tokens", "messages", "model", "stream"}


def _plain_fields(body: dict[str, object]) -> dict[str, object]:
    for name in sorted(body.keys() & _NOT_EXTRA):
        raise InputError(
            f"extra_body cannot set {name}. The length limit is reply_tokens, the key goes in "
            "OPENAI_API_KEY, and llmguide sets the rest."
        )
    try:
        return json.loads(json.dumps(body, allow_nan=False))
    except TypeError as error:
        raise ValueError(error) from None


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
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], AnyCase] = Field(
        "float32", description="The precision of an `hf:` model. The last two halve its memory."
    )
    reasoning_effort: Annotated[str, AnyCase] | None = Field(
        None,
        description="How long a reasoning model thinks, in its own words, such as low or high.",
    )
    extra_body: Annotated[dict[str, object], AfterValidator(_plain_fields)] | None = Field(
        None, description="More fields for each chat request, which only your server knows."
    )
    max_calls: Whole | None = Field(None, ge=0, description="A cap on the model's live calls.")
    max_tokens: Whole | None = Field(
        None, ge=0, description="A cap on their tokens in all, hidden ones too."
    )
    max_seconds: Number | None = Field(None, ge=0, description="A cap on their time in all.")

    def request_fields(self) -> dict[str, object]:
        """What each chat request carries beside its messages."""
        effort = {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}
        return {**(self.extra_body or {}), **effort}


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
    dtype: str
    reasoning_effort: str | None
    extra_body: dict[str, object] | None
    max_calls: int | None
    max_tokens: int | None
    max_seconds: float | None


class AskingKeywords(ModelKeywords, total=False):
    reply_tokens: int
