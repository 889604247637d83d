"""The types of arguments. pydantic checks them, and the errors name the cause and the fix."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator, Field, StrictBool, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from llmguide.core import InputError
from llmguide.numerals import ADVICE, NoCount, OnlyCount, has_marks, shown

T = TypeVar("T")


def _count(value: object) -> object:
    if isinstance(value, str | bytes | bool | NoCount):
        raise ValueError("pydantic would take it for a count")
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("nothing could hold it")
    return value


def _real(value: object) -> object:
    if isinstance(value, str | bytes | bool | OnlyCount):
        raise ValueError("pydantic would take it for a number")
    return float(value) if isinstance(value, NoCount) else value


Whole = Annotated[int, BeforeValidator(_count)]
"""2e5 is one."""

Number = Annotated[float, BeforeValidator(_real)]
Flag = StrictBool
AnyCase = BeforeValidator(lambda value: str(value).strip().lower())

MAX_SEED = 2**32 - 1
_IN_WORDS: dict[object, str] = {bool: "true or false", Path: "a path", dict: "a table"}


def kind_of(field: FieldInfo) -> object:
    """A field's plain type, without its checks and its `| None`."""
    kind = field.annotation
    if get_origin(kind) in (Union, UnionType):
        first, *others = (each for each in get_args(kind) if each is not NoneType)
        kind = kind if others else first
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def choices(field: FieldInfo) -> tuple[str, ...]:
    return get_args(kind) if get_origin(kind := kind_of(field)) is Literal else ()


def allowed(field: FieldInfo) -> str:
    """A field's values in words, for errors, `--help` and the manual. Empty if there are none."""
    if names := choices(field):
        return f"one of {', '.join(names)}"
    if (kind := kind_of(field)) not in (int, float):
        return _IN_WORDS.get(get_origin(kind) or kind, "")
    noun = "a whole number" if kind is int else "a number"
    words = {"ge": "from", "gt": "above", "le": "to"}
    limits = (
        f"{word} {getattr(limit, name):,.16g}"
        for name, word in words.items()
        for limit in field.metadata
        if hasattr(limit, name)
    )
    return re.sub(r"from (\S+)$", r"of \1 or more", " ".join([noun, *limits]))


def invalid(name: str, value: object, field: FieldInfo) -> InputError:
    if names := choices(field):
        return unknown(name, value, names)
    message = f"{name} must be {allowed(field) or 'a text'}, not {shown(value)}."
    return InputError(message + advice_on(value))


def advice_on(value: object) -> str:
    """The end of an error about a number, if the way that it was written can be the cause."""
    return f" As it is written, it can be misread. {ADVICE}" if has_marks(value) else ""


def unknown(kind: str, value: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = {name.lower(): name for name in known}
    written = value[:200] if isinstance(value, str) else shown(value)
    nearest = difflib.get_close_matches(written.lower(), names, n=3, cutoff=0.5)
    nearest.sort(key=lambda name: sorted(name) != sorted(written.lower()))  # Swapped letters first.
    message = f"Unknown {kind} {shown(value)}."
    if nearest:
        message += f" Did you mean {names[nearest[0]]!r}?"
    if len(names) <= 10:
        message += f" Choose from: {', '.join(names.values())}."
    return InputError(message)


def spelled_as_key(name: object) -> str:
    """A name such as Filtered BC or filtered-bc, as filtered_bc."""
    return re.sub(r"[- ]", "_", str(name).strip().lower()).replace("τ", "tau")


def keyed(table: Mapping[str, T]) -> dict[str, T]:
    """A table that a user wrote, with each name spelled as a key."""
    found: dict[str, T] = {}
    for written, value in table.items():
        if (key := spelled_as_key(written)) in found:
            raise InputError(f"{key} is given twice. Remove one.")
        found[key] = value
    return found


def key_among(kind: str, name: object, known: Collection[str]) -> str:
    """The one of `known` that `name` spells."""
    if (key := spelled_as_key(name)) not in known:
        raise unknown(kind, name, known)
    return key


# An argument that is no option of a run is checked where it is used, by one of these.


def whole(name: str, value: object, low: int, high: int) -> int:
    return _checked(name, value, Whole, low, high)


def number(name: str, value: object, low: float, high: float) -> float:
    return _checked(name, value, Number, low, high)


def flag(name: str, value: object) -> bool:
    return _checked(name, value, Flag)


def one_of(kind: str, value: object, known: Iterable[str]) -> str:
    """`value` as one of the lower-case names in `known`, whatever its letter case."""
    return _checked(kind, value, Annotated[Literal[tuple(known)], AnyCase])  # type: ignore[arg-type]


def check_functions(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"{name} must be a function, not {function!r}.")


def _checked(name: str, value: object, kind: type[T], *limits: float) -> T:
    adapter, field = _checker(kind, *limits)  # type: ignore[arg-type]
    try:
        return adapter.validate_python(value)
    except ValidationError:
        raise invalid(name, value, field) from None


@cache
def _checker(
    kind: type[T], low: float | None = None, high: float | None = None
) -> tuple[TypeAdapter[T], FieldInfo]:
    limited = Annotated[kind, Field(ge=low, le=high)]  # type: ignore[valid-type]
    return TypeAdapter(limited), FieldInfo.from_annotation(limited)  # type: ignore[arg-type]
