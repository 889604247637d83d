"""What users hand in by name: text files as people save them, and `module:attribute`."""

from __future__ import annotations

import codecs
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from llmguide.arguments import unknown
from llmguide.core import InputError

REFERENCE = re.compile(r"([A-Za-z_][\w.]*):([^:]+)")


def read_text(path: Path, most_mib: int, kind: str, errors: str = "strict") -> str:
    """The text of a UTF-8 or UTF-16 file, with no byte-order mark, and with "\\n" for line ends."""
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        with path.open("rb") as file:
            data = file.read(most_mib * 2**20 + 1)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror or error}). Check the path."
        ) from None
    if len(data) > most_mib * 2**20:
        raise InputError(f"{path} is over {most_mib} MiB, the limit for {kind}.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig", errors))
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def extra(module: str, name: str) -> ModuleType:
    """A module that comes with the extra `name`."""
    try:
        return importlib.import_module(module)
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
        return importlib.import_module(name), found[2]
    except Exception as error:
        raise InputError(
            f"The module {name!r} cannot be imported ({type(error).__name__}: {error}). It must "
            "be installed, or lie in the current folder or beside the study file."
        ) from error


def attribute_of(reference: str) -> Any:
    module, name = module_of(reference)
    if not hasattr(module, name):
        own = [each for each in vars(module) if not each.startswith("_")]
        raise unknown(f"attribute of {module.__name__}", name, own)
    return getattr(module, name)
