"""Reads a study file as people save it."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from llmguide.core import InputError
from llmguide.inputs import read_text
from llmguide.numerals import ADVICE, MARKS, amount, decimal

MAX_DEPTH, MAX_DIGITS = 8, 100

_TEXT = (
    r'"""(?:[^\\]|\\.?)*?(?:"{3,5}|\Z)|"(?:[^"\\\n]|\\.?)*"?'
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*"
)
"""A string or a comment. One that is not closed matches too, so that no text is read twice."""
_AMOUNT = rf"[+-]?\d(?:[{MARKS}_]?\d){{0,30}}(?: ?[kKmM])?"
_BARE = re.compile(rf"{_TEXT}|=[ \t]*({_AMOUNT})(?=[ \t]*(?:[#}}\n]|\Z|,[ \t]*[^\d\s]))", re.S)
_TOML_NUMBER = re.compile(r"[+-]?[\d_]+(\.[\d_]+)?")
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*[\w-]+[ \t]*){{{MAX_DEPTH}}}")
_HUGE = re.compile(rf"(?<![\w.])\d\w{{{MAX_DIGITS}}}")


def read_toml(path: Path) -> dict[str, object]:
    """The file's table. `200k` and `200,000` are not TOML, but are read as if they were quoted."""
    written = read_text(path, 1, "a study file")
    text = _BARE.sub(_quoted, written)
    # Before it is parsed, which takes memory by the square of a key's parts.
    bare = re.sub(_TEXT, lambda found: "x" + "\n" * found[0].count("\n"), text, flags=re.S)
    if _DEEP_KEY.search(bare):
        raise _too_deep(path)
    if found := _HUGE.search(bare):
        number = bare.count("\n", 0, found.start()) + 1
        raise InputError(
            f"{path}, line {number}: {_line(written, number)!r} has a number of over {MAX_DIGITS} "
            "digits, which is the limit."
        )
    try:
        table = tomllib.loads(text, parse_float=decimal)
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        number = int(found[1]) if found else text.count("\n") + 1
        raise InputError(
            f"{path} is not valid TOML: {error}, in {_line(written, number)!r}. "
            + _fix(bare.split("\n")[number - 1])
        ) from None
    except RecursionError:
        raise _too_deep(path) from None
    check_depth(table, path)
    return table


def check_depth(value: object, name: object, depth: int = 1) -> None:
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_DEPTH:
            raise _too_deep(name)
        for each in value.values() if isinstance(value, Mapping) else value:
            check_depth(each, name, depth + 1)


def _quoted(found: re.Match[str]) -> str:
    if found[1] is None or _TOML_NUMBER.fullmatch(found[1]):
        return found[0]
    return found[0] if isinstance(amount(found[1]), str) else f'= "{found[1]}"'


def _fix(line: str) -> str:
    """For a line with its strings taken out."""
    if re.search(rf"(?<![\w.])\d+[{MARKS}]\d", line):
        return f"Text needs quotes, and a number no separators but _. {ADVICE}"
    if not line.isascii():
        return "Text needs straight quotes, and outside them only plain letters and spaces will do."
    return "Text needs quotes."


def _line(text: str, number: int) -> str:
    line = text.split("\n")[number - 1].strip()
    return line if len(line) <= 80 else f"{line[:80]}..."


def _too_deep(name: object) -> InputError:
    return InputError(f"{name} nests more than {MAX_DEPTH} deep, the limit for a study file.")
