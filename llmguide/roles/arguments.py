"""A role that wraps an env keeps its arguments, so that a run can say what it was trained with."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

from llmguide import registry
from llmguide.core import LanguageModel, Record
from llmguide.roles.asking import RoleOptions

_NOT_RECORDED = ("self", "__class__", "model_options", "device", "transcript")


class WrappingRole:
    """Its `arguments` are those that it was built with, by name."""

    arguments: Mapping[str, object] = MappingProxyType({})

    def _keep(self, variables: Mapping[str, Any]) -> None:
        """Call it first of all in `__init__`, with `locals()`."""
        given = dict(variables)
        if "model_options" in given:
            given |= RoleOptions.defaults() | given["model_options"]
        self.arguments = {k: v for k, v in given.items() if k not in _NOT_RECORDED}

    def record(self) -> Record:
        """Its name and arguments as plain values. Of a function or a model, only the name."""
        home = f"{type(self).__module__}:{type(self).__qualname__}"
        names = {entry: name for name, entry in registry.ROLES.items()}
        values = {name: _plain(value) for name, value in self.arguments.items()}
        if isinstance(examples := values.get("examples"), dict):
            values["examples"] = list(map(list, examples.items()))  # Their order counts.
        return {"name": names.get(home, home), **values}


def _plain(value: Any) -> object:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_plain, value if isinstance(value, list | tuple) else sorted(value)))
    if isinstance(value, LanguageModel):
        return value.name
    if isinstance(value, partial):
        return _plain(value.func)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"
