"""Reads a study file as people save it."""

from __future__ import annotations

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from llmguide.core import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 8

_BARE_AMOUNT = re.compile(r"^([ \t]*[\w.-]+[ \t]*=[ \t]*)(\d[\d_.]*[kKmM])(?=[ \t]*(?:#|$))", re.M)


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table. `steps = 200k` is not TOML, but is read as if it were quoted."""
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror or error}). Check the path."
        ) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, the limit for a study file.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
        table = tomllib.loads(_BARE_AMOUNT.sub(r'\1"\2"', text))
        too_deep = _depth(table) > MAX_DEPTH
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Text needs quotes.") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise InputError(f"{path} nests more than {MAX_DEPTH} deep, the limit for a study file.")
    return table


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
