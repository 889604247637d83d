"""Tells one env, judge or planner from another, by its code and the values that it holds or reads.

Equal objects have equal fingerprints in any process. Nothing is called, and only digests are kept.
"""

from __future__ import annotations

import dis
import hashlib
import inspect
import re
import site
import sys
import sysconfig
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from llmguide.core import LanguageModel
from llmguide.models import checkpoints

Fingerprint = dict[str, str]
"""A digest for each part, by its path, such as "judge > LIMIT"."""

MAX_PARTS, MAX_DEPTH, MAX_NUMBERS = 5000, 12, 1_000_000
_STEP = " > "
_CODE = "code in Python {}.{}".format(*sys.version_info)
"""Each version of Python compiles otherwise, so only code from the same one is compared."""
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PLAIN = (str, bytes, Number, np.generic, type(None), PurePath, Enum, range, re.Pattern)
_HELD = (FunctionType, MethodType, partial, LanguageModel, torch.nn.Module, np.ndarray)
"""What counts among the attributes of a library's object. The rest may be clocks or sockets."""

Parts = dict[str, Any]


def fingerprint(name: str, thing: object) -> Fingerprint:
    """Of the nearest `MAX_PARTS` parts."""
    found: Fingerprint = {}
    inner = thing.unwrapped if isinstance(thing, gym.Env) else thing
    reader, waiting, seen = _Reader(_package(inner)), deque([(name, thing)]), {}
    while waiting and len(found) < MAX_PARTS:
        path, value = waiting.popleft()
        while type(value) in (OrderEnforcing, PassiveEnvChecker):
            value = value.env  # type: ignore[attr-defined]
        own, parts = reader.read(value)
        found[path] = hashlib.sha256(own.encode(errors="replace")).hexdigest()[:12]
        if id(value) not in seen:
            seen[id(value)] = value
            waiting += ((path + _STEP + key, part) for key, part in parts.items())
    return found


def steady(first: Fingerprint, *others: Fingerprint) -> Fingerprint:
    """The parts of `first` on which all agree. The rest is chance, or state such as a log."""
    kept: Fingerprint = {}
    for path, value in first.items():
        parent = path.rpartition(_STEP)[0]
        if not parent or (parent in kept and all(each.get(path) == value for each in others)):
            kept[path] = value
    return kept


def difference(then: Fingerprint, now: Fingerprint) -> str | None:
    """The first part that both have, and that differs."""
    return next((path for path, value in then.items() if now.get(path, value) != value), None)


class _Reader:
    """Reads the user's code, and `home`'s even if it is installed. It knows the rest by name."""

    def __init__(self, home: str) -> None:
        self._home = home if home not in {"gymnasium", "torch", *sys.stdlib_module_names} else ""

    def read(self, value: Any) -> tuple[str, Parts]:
        """What it is by itself, as a text, and its parts."""
        if isinstance(value, dict) and 0 < len(value) <= 100 and all(map(_is_name, value)):
            return repr(sorted(value)), value
        if isinstance(value, (*_PLAIN, dict, Set, list, tuple, deque)):
            inside: list[object] = [type(value)] * self._is_own(type(value))
            text = _written(value, inside, set())
            return text, {str(n): each for n, each in enumerate(inside)}
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return _name(value), self._members(value)
        if isinstance(value, ModuleType):
            return value.__name__, {}
        if isinstance(value, CodeType):
            return _instructions(value), {}
        if isinstance(value, torch.Tensor | np.ndarray) or hasattr(type(value), "to_numpy"):
            return _numbers(value), {}
        return self._object(value)

    def _function(self, function: FunctionType) -> tuple[str, Parts]:
        parts: Parts = {"defaults": (function.__defaults__, function.__kwdefaults__)}
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                parts[name] = cell.cell_contents
        if not self._is_own(function):
            held = {name: part for name, part in parts.items() if isinstance(part, _HELD)}
            return _name(function), held
        steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
        scope = function.__globals__
        read = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        parts |= {name: scope[name] for name in read if name in scope}
        names = dict.fromkeys(name for each in _nested(code) for name in each.co_names)
        for name, module in list(parts.items()):
            if isinstance(module, ModuleType) and self._is_own(module):
                parts |= {f"{name}.{n}": vars(module)[n] for n in names if n in vars(module)}
        return "function", {_CODE: code, **parts}

    def _members(self, kind: type) -> Parts:
        return {
            name if owner is kind else f"{owner.__name__}.{name}": member
            for owner in kind.__mro__
            if self._is_own(owner)
            for name, member in vars(owner).items()
            if not name.startswith(("__", "_abc_")) or isinstance(member, FunctionType)
        }

    def _object(self, value: Any) -> tuple[str, Parts]:
        kind, held = type(value), dict(getattr(value, "__dict__", {}))
        if names := _WRAPPED.get(kind) or (["__wrapped__"] if "__wrapped__" in held else ()):
            return kind.__name__, {name.strip("_"): getattr(value, name) for name in names}
        slots = (n for n, each in self._members(kind).items() if inspect.ismemberdescriptor(each))
        held |= {name: getattr(value, name, None) for name in slots}
        if isinstance(value, torch.nn.Module):
            held = {"weights": list(value.state_dict().values())}
        elif isinstance(value, gym.Env):
            usual = inspect.getmembers_static(kind, lambda each: isinstance(each, Number | tuple))
            given = getattr(held.get("spec"), "kwargs", {})
            held = {**{n: each for n, each in usual if n[0] != "_"}, **given, **held}
            held = {name: part for name, part in held.items() if name not in _GYMNASIUMS}
        elif not (self._is_own(kind) or kind in (SimpleNamespace, Namespace)):
            if isinstance(value, LanguageModel):
                return _model(value.name), {}
            held = {name: part for name, part in held.items() if isinstance(part, _HELD)}
        if inspect.isbuiltin(value):
            owner = value.__self__
            return value.__qualname__, {} if isinstance(owner, ModuleType) else {"self": owner}
        return _name(kind), {"class": kind, **held}

    def _is_own(self, thing: object) -> bool:
        package = _package(thing)
        if package in ("llmguide", *sys.stdlib_module_names):
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in (self._home, "__main__") or not file.startswith(_LIBRARIES)


_WRAPPED: dict[type, Sequence[str]] = {
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_GYMNASIUMS = {"spec", "render_mode", "_cached_spec", "_saved_kwargs", "_np_random_seed"}


def _package(thing: object) -> str:
    if isinstance(thing, ModuleType):
        name = thing.__name__
    elif isinstance(thing, FunctionType):
        name = thing.__globals__.get("__name__", "")  # `functools.wraps` changes its __module__.
    else:
        name = (thing if isinstance(thing, type) else type(thing)).__module__
    return str(name).partition(".")[0]


def _name(thing: type | FunctionType) -> str:
    """Of llmguide's own, only an env's name counts. A later release may rename the rest."""
    if isinstance(thing, type) and issubclass(thing, gym.Env):
        return thing.__name__
    return "llmguide's" if _package(thing) == "llmguide" else thing.__qualname__


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier()


def _written(value: object, inside: list[object], met: set[int], depth: int = 0) -> str:
    """Plain data as a text that no order of hashing changes. What else it holds goes `inside`."""
    if isinstance(value, _PLAIN):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if depth == MAX_DEPTH or id(value) in met:
        return "..."
    if isinstance(value, dict | list):
        met.add(id(value))
    if isinstance(value, Set):
        return repr(sorted(_written(each, [], met, depth + 1) for each in value))
    if isinstance(value, dict | list | tuple | deque):
        items = value.items() if isinstance(value, dict) else value
        return f"[{','.join(_written(each, inside, met, depth + 1) for each in items)}]"
    if depth:
        inside.append(value)
    return "?"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


@cache
def _instructions(code: CodeType) -> str:
    """No comment, docstring or line number is among them."""
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    listed = [(step.opname, _written(step.argval, [], set())) for step in steps]
    return repr((code.co_varnames[: code.co_argcount], listed))


def _numbers(array: Any) -> str:
    """A large array is sampled at even steps."""
    flat = (array.detach() if isinstance(array, torch.Tensor) else np.asarray(array)).reshape(-1)
    sample = flat[:: len(flat) // MAX_NUMBERS + 1]
    if isinstance(sample, torch.Tensor):
        sample = sample.float().cpu().numpy()
    if sample.dtype.hasobject:
        return _written(sample.tolist(), [], set())
    return f"{tuple(array.shape)} {hashlib.sha256(sample.tobytes()).hexdigest()}"


def _model(name: str) -> str:
    if not re.fullmatch(r"hf:[^,]+", name):
        return name
    return f"{name} {checkpoints.revision(checkpoints.weights_of(name, 'A checkpoint'))}"
