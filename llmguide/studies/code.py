"""The user's code that a run imported, and whether it is still the same."""

from __future__ import annotations

import hashlib
import os
import sys
import sysconfig
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from llmguide.core import Record

_STARTED = time.time()
_STANDARD = Path(sysconfig.get_path("stdlib"))

EXECUTED: dict[str, str] = {}
"""Each file that this process has run as a module, with its digest at that time."""


@cache
def watch() -> None:
    """Note files as they run, as one may be edited before its run ends."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            file = getattr(arguments[0], "co_filename", "")
            if not _installed(file) and (digest := _digest(file)):
                EXECUTED[os.path.abspath(file)] = digest

    sys.addaudithook(hook)


def imported(modules: Collection[str], folder: str) -> Record:
    """For a result: all that is not installed, and the packages of the `modules` that it names."""
    packages, names = {name.partition(".")[0] for name in modules}, dict.fromkeys(EXECUTED, "")
    for module, file in _module_files():
        package, parts = module.partition(".")[0], module.count(".") + 1
        if package in ("llmguide", "__main__", "__mp_main__"):
            names.pop(file, None)
        elif package in packages or not _installed(file):
            names[file] = "/".join(Path(file).parts[-parts - (Path(file).stem == "__init__") :])
    files = (
        {"path": file, "name": name, "digest": EXECUTED.get(file) or _digest(file)}
        for file, name in sorted(names.items())
        if not _generated(file, folder)
    )
    return {"folder": folder, "files": [each for each in files if each["digest"]]}


class CodeNow:
    """The code as it is now, for a study whose file lies in `folder`.

    One that is about to run gives the `roots` that its workers will import from. For it, a file
    that is gone has changed. A report may have been moved away from the code, and then cannot tell.
    """

    def __init__(self, folder: Path, roots: Sequence[str] = ()) -> None:
        self._folder, self._roots = folder, roots
        self._now = cache(self._find)

    def changed(self, result: Record) -> str:
        """A file that is not what it was when `result` was made, if there is any."""
        code = result.get("code") or {"files": []}
        for file in code["files"]:
            place, digest = self._now(file["path"], file["name"], code["folder"])
            if digest != file["digest"] and (digest or self._roots):
                return place
        return ""

    def _find(self, path: str, name: str, old_folder: str) -> tuple[str, str]:
        places = [os.path.join(root, name) for root in self._roots if name]
        if Path(path).anchor == Path(old_folder).anchor != "":
            places.append(os.path.normpath(self._folder / os.path.relpath(path, old_folder)))
        if not (self._roots and Path(path).is_relative_to(old_folder)):
            places.append(path)
        return next(((each, digest) for each in places if (digest := _digest(each))), (path, ""))


@contextmanager
def own_imports() -> Iterator[None]:
    """Forget the folders that a study adds to the path, and the modules that it found in them.

    A later study of this process may have other modules of the same names.
    """
    path, before = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = [each for each in sys.path if each not in path]
        sys.path[:] = [each for each in sys.path if each not in added]
        gone = {*map(os.path.abspath, added)} - {*map(os.path.abspath, path)}
        packages = {
            package
            for module, file in _module_files()
            if (package := module.partition(".")[0]) not in before and not _installed(file)
            if any(file.startswith(os.path.join(folder, package)) for folder in gone)
        }
        for module in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[module]


def _module_files() -> Iterator[tuple[str, str]]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")  # A lazy module stays unloaded.
        if isinstance(file, str):
            yield name, os.path.abspath(file)


@cache
def _installed(file: str) -> bool:
    path = Path(file)
    return path.is_relative_to(_STANDARD) or bool(
        {"site-packages", "dist-packages"} & {*path.parts}
    )


def _generated(file: str, folder: str) -> bool:
    """Whether a library wrote it for this process alone, as torch does."""
    path = Path(file)
    temporary = path.is_relative_to(tempfile.gettempdir()) and not path.is_relative_to(folder)
    return temporary and (not path.exists() or path.stat().st_mtime > _STARTED)


def _digest(file: str) -> str:
    """Empty if there is no such file. Line ends, which git may change, do not count."""
    try:
        contents = Path(file).read_bytes() if os.path.isfile(file) else None
    except OSError:
        return ""
    if contents is None:
        return ""
    return hashlib.sha256(contents.replace(b"\r\n", b"\n")).hexdigest()[:20]
