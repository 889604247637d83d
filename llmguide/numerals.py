"""Numbers as people write them. One with two readings is never guessed."""

from __future__ import annotations

import re
import reprlib
from decimal import Decimal
from typing import TypeVar

T = TypeVar("T")

MARKS = ".,'\u2019 \u00a0\u2009\u202f"
"""What people put between thousands."""
ADVICE = "Write a decimal with a point, as 0.5, and thousands as 200_000 or 200k."

_GROUPED = re.compile(rf"[+-]?[1-9]\d{{0,2}}([{MARKS}])\d{{3}}(\1\d{{3}}){{0,5}}")
_PLAIN = re.compile(r"([+-]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][+-]?\d\d?)?) ?([kKmM]?)")
_DOTTED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_FACTORS = {"": 1, "k": 10**3, "m": 10**6}


class Doubtful(float):
    """A number that means what it seems to for only one kind of value. Errors show its `text`."""

    text: str

    def __repr__(self) -> str:
        return self.text


class NoCount(Doubtful):
    """Such as 200.000, which is 200 as a decimal. As a count, it was hardly meant so."""


class OnlyCount(Doubtful):
    """Such as 1,500 or 5m. Where fractions are allowed, they can mean 1.5 and five minutes."""


def decimal(text: str) -> float:
    """What `float` gives, but marked if its point could be one between thousands."""
    return _marked(NoCount, float(text), text) if _DOTTED.fullmatch(text) else float(text)


def amount(value: T) -> T | float:
    """The number that a text such as 200_000, 200,000, 200k, 1.5M or 1e6 means, or else `value`."""
    if not isinstance(value, str):
        return value
    if _DOTTED.fullmatch(text := value.strip()):
        return decimal(text)
    if found := _GROUPED.fullmatch(text):
        count = int(text.replace(found[1], ""))
        return _marked(OnlyCount, count, text) if found[1] == "," and not found[2] else count
    found = _PLAIN.fullmatch(text.replace("_", ""))
    if not found or (found[2].lower() == "k" and _DOTTED.fullmatch(found[1])):
        return value
    exact = Decimal(found[1]) * _FACTORS[found[2].lower()]
    if found[2] == "m":
        return _marked(OnlyCount, float(exact), text)
    return int(exact) if exact == int(exact) else float(exact)


def has_marks(value: object) -> bool:
    """Whether it was written with separators that can be the reason why it is refused."""
    pattern = rf"[+-]?\d+[{MARKS}]\d[\d{MARKS}]*[kKmM]?"
    if isinstance(value, Doubtful):
        return True
    return isinstance(value, str) and bool(re.fullmatch(pattern, value.strip()[:100]))


def shown(value: object) -> str:
    """Its `repr`, of a length that suits an error."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 120
    try:
        return short.repr(value)
    except ValueError:  # Python prints no more than 4,300 digits.
        return "a number with thousands of digits"


def _marked(kind: type[Doubtful], number: float, text: str) -> float:
    marked = kind(number)
    marked.text = text
    return marked
