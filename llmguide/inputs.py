"""What users hand in by name: text files as people save them, and `module:attribute`."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from llmguide import registry
from llmguide.arguments import unknown
from llmguide.core import InputError
from llmguide.numerals import shown

REFERENCE = re.compile(r"([A-Za-z_][\w.]*):([^:]+)")


def read_text(path: Path, most_mib: int, kind: str) -> str:
    """The text of a UTF-8 file, with no byte-order mark, and with "\\n" for line ends.

    A file over `most_mib` MiB is refused, and that error calls its contents `kind`.
    """
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        if path.stat().st_size > most_mib * 2**20:
            raise InputError(f"{path} is over {most_mib} MiB, the limit for {kind}.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror or error}). Check the path."
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 text (line {line} has the byte {error.object[error.start]:#x}). "
            "It may be UTF-16 or Latin-1. Save it as UTF-8."
        ) from None


def read_lines(path: Path, most_mib: int, kind: str) -> Iterator[tuple[int, str]]:
    """The lines of `read_text` that are not blank, each with its number."""
    lines = enumerate(read_text(path, most_mib, kind).split("\n"), 1)
    return ((number, line) for number, line in lines if line.strip())


def extra(module: str, name: str) -> ModuleType:
    """A module that comes with the extra `name`."""
    try:
        return registry.load(module)
    except ImportError:
        raise InputError(
            f'{module} is an extra. In llmguide\'s folder, run: pip install ".[{name}]"'
        ) from None


def look_in(folder: str | os.PathLike[str]) -> None:
    """Let users' modules be found in `folder`, after every installed one."""
    if (place := os.fspath(folder)) not in sys.path:
        sys.path.append(place)


def module_of(reference: str) -> tuple[ModuleType, str]:
    """The module that `module:name` names, imported, and the name."""
    found = REFERENCE.fullmatch(reference.strip())
    if not found:
        raise InputError(f"Expected module:attribute, such as my_task:model, not {reference!r}.")
    look_in(Path.cwd())
    name = found[1].removesuffix(".py")
    if name not in sys.modules:
        importlib.invalidate_caches()
    try:
        return registry.load(name), found[2]
    except Exception as error:
        raise InputError(
            f"The module {name!r} cannot be imported ({type(error).__name__}: {error}). It must "
            "be installed, or lie in the current folder or beside the study file."
        ) from error


def exit_text(code: object, function: str = "sys.exit") -> str:
    """For when a user's code tries to end the process."""
    return (
        f"The env, or other code of yours, called {function}({shown(code)}). It must raise an "
        "error or end the episode instead."
    )


def attribute_of(reference: str) -> Any:
    module, name = module_of(reference)
    if not hasattr(module, name):
        own = [each for each in vars(module) if not each.startswith("_")]
        raise unknown(f"attribute of {module.__name__}", name, own)
    return getattr(module, name)
