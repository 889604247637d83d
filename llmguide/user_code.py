"""The user's code that a run imported, and whether it is still the same."""

from __future__ import annotations

import hashlib
import os
import sys
import sysconfig
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from pydantic import BaseModel

from llmguide.core import Record

_STANDARD = Path(sysconfig.get_path("stdlib"))

EXECUTED: dict[str, str] = {}
"""Each file that this process has run as a module, with its digest at that time."""


@cache
def watch() -> float:
    """Note files as they run, as one may be edited before its run ends. Gives when that began."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            file = getattr(arguments[0], "co_filename", "")
            if not _installed(file) and (digest := _digest(file)):
                EXECUTED[os.path.abspath(file)] = digest

    sys.addaudithook(hook)
    return time.time()


def imported(modules: Collection[str], folder: str, since: float) -> Record:
    """For a result: all that is not installed, and the packages of the `modules` that it names.

    A temporary file outside `folder` that was written after `since` is taken for a library's.
    """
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
        if not _generated(file, folder, since)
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


def source_of(value: object) -> object:
    """Plain values that change when a function, a class or an object's functions are edited."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): source_of(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(source_of, value))
    if isinstance(value, BaseModel):
        return source_of(value.model_dump())
    if isinstance(value, partial):
        return source_of([value.func, value.args, value.keywords])
    if is_dataclass(value) and not isinstance(value, type):
        return source_of({each.name: getattr(value, each.name) for each in fields(value)})
    if isinstance(value, FunctionType):
        given = {name: value.__globals__.get(name) for name in value.__code__.co_names}
        given["defaults"] = value.__defaults__
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                given[name] = cell.cell_contents
        plain = {k: repr(v) for k, v in given.items() if isinstance(v, str | int | float | tuple)}
        return _code_text(value.__code__), {k: v for k, v in plain.items() if " at 0x" not in v}
    kind = value if isinstance(value, type) else type(value)
    methods = vars(kind).values() if kind.__module__ == "__main__" else ()
    return kind.__name__, [_code_text(m.__code__) for m in methods if isinstance(m, FunctionType)]


def _code_text(code: CodeType) -> str:
    """A notebook keeps no source, so it goes by what was compiled. A set has no fixed order."""
    constants = [
        _code_text(each) if isinstance(each, CodeType) else repr(each)
        for each in code.co_consts
        if not isinstance(each, frozenset)
    ]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:20]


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


def _generated(file: str, folder: str, since: float) -> bool:
    """Whether a library wrote it for this process alone, as torch does."""
    path = Path(file)
    temporary = path.is_relative_to(tempfile.gettempdir()) and not path.is_relative_to(folder)
    return temporary and (not path.exists() or path.stat().st_mtime > since)


def _digest(file: str) -> str:
    """Empty if there is no such file. Line ends, which git may change, do not count."""
    try:
        contents = Path(file).read_bytes() if os.path.isfile(file) else None
    except OSError:
        return ""
    if contents is None:
        return ""
    return hashlib.sha256(contents.replace(b"\r\n", b"\n")).hexdigest()[:20]
