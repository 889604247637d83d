"""Flags, which derive from the declared options."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typer import Argument, BadParameter, Option

from llmguide.arguments import Number, Whole, advice_on, allowed, choices, kind_of
from llmguide.numerals import amount, shown
from llmguide.options import Options, fields_of, help_of
from llmguide.training.spec import RunOptions

EnvId = Annotated[
    str, Argument(metavar="ENV_ID", help="Such as MiniGrid-DoorKey-8x8-v0, or module:function.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

TensorBoard = Annotated[bool, Option("--tensorboard", help="Write TensorBoard logs as it trains.")]
Wandb = Annotated[
    str | None, Option(metavar="PROJECT", help="Send the same scalars to Weights & Biases.")
]

Command = Callable[..., None]


def flags(*models: type[Options], only: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each option. Its `**options` gets those that the user passed."""
    fields = {
        name: field
        for name, field in fields_of(*models).items()
        if (name in only or not only) and kind_of(field) != dict[str, object]
    }

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**given: object) -> None:
            command(**{k: v for k, v in given.items() if v is not None or k not in fields})

        *own, _ = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*own, *(_flag(name, field) for name, field in fields.items())]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kind, text = kind_of(field), help_of(field).replace("`", "")
    if field.default is not None:
        text += f" [default: {str(field.default).lower() if kind is bool else field.default}]"
    if kind in (int, float):
        metavar = "N" if kind is int else "FLOAT"
        option = Option(help=text, parser=partial(_number, field), metavar=metavar)
    else:
        option = Option(help=text, metavar="NAME" if choices(field) else None)
    plain = kind if kind in (bool, int, float, Path) else str
    annotation = Annotated[plain | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _number(field: FieldInfo, text: str) -> float:
    """It can be written as 200000, 200k or 2e5."""
    kind: Any = Annotated[Whole if kind_of(field) is int else Number, *field.metadata]
    value = math.inf if text == "inf" else amount(text)
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError:
        raise BadParameter(f"{shown(text)} is not {allowed(field)}.{advice_on(value)}") from None


step_count = partial(_number, RunOptions.model_fields["steps"])
_STEPS_OR_NONE: Any = Annotated[int, Field(ge=0, le=10**12)]
steps_or_none = partial(_number, FieldInfo.from_annotation(_STEPS_OR_NONE))
