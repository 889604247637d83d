"""Checks what users pass in, with errors that name the cause and the fix."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

from llmguide.core import InputError


def unknown(kind: str, value: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(value).lower(), names, n=1, cutoff=0.5)
    message = f"Unknown {kind} {value!r}."
    if nearest:
        message += f" Did you mean {names[nearest[0]]!r}?"
    if len(names) <= 10:
        message += f" Choose from: {', '.join(names.values())}."
    return InputError(message)


def one_of(kind: str, value: object, known: Iterable[str]) -> str:
    """`value` as one of the lower-case names in `known`, whatever its letter case."""
    names = list(known)
    name = str(value).strip().lower()
    if name not in names:
        raise unknown(kind, value, names)
    return name


def amount(value: Any) -> Any:
    """The number that a text such as 200_000, 200,000, 200k, 1.5M or 1e6 means, or else `value`."""
    plain = re.sub(r"_|,(?=\d{3})", "", value.strip().lower()) if isinstance(value, str) else ""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?(?:e\+?\d{1,2})?)([km]?)", plain)
    return round(float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]], 9) if found else value


def number(name: str, value: Any, low: float, high: float) -> float:
    """`value`, if it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, low: int, high: int) -> int:
    """`value`, if it is a whole number from `low` to `high`. 2e5 is one."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value


def set_goal(env: Any, goal: str | None) -> None:
    """Give `env` its task, if one is named."""
    if goal is not None:
        if not hasattr(env.unwrapped, "choose_goal"):
            raise InputError(f"This env sets its own goal, so leave out goal={goal!r}.")
        env.unwrapped.choose_goal(goal)
