"""Reads a study file as people save it."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path

from llmguide.core import InputError
from llmguide.inputs import read_text

MAX_DEPTH = 8

_BARE_AMOUNT = re.compile(r"^([ \t]*[\w.-]+[ \t]*=[ \t]*)(\d[\d_.]*[kKmM])(?=[ \t]*(?:#|$))", re.M)


def read_toml(path: Path) -> dict[str, object]:
    """The file's table. `steps = 200k` is not TOML, but is read as if it were quoted."""
    text = read_text(path, 1, "a study file")
    try:
        table = tomllib.loads(_BARE_AMOUNT.sub(r'\1"\2"', text))
        too_deep = _depth(table) > MAX_DEPTH
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Text needs quotes.") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise InputError(f"{path} nests more than {MAX_DEPTH} deep, the limit for a study file.")
    return table


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
