"""An arm's `role` table: a reward or a memory from `llmguide.roles`, by name and arguments."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from pathlib import Path

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import key_among, keyed, unknown
from llmguide.core import InputError, Record
from llmguide.inputs import attribute_of
from llmguide.models.stored import Stored, stored_model
from llmguide.numerals import amount
from llmguide.roles.asking import RoleOptions
from llmguide.roles.captions import Narrator
from llmguide.roles.rewards import RewardRole
from llmguide.studies.options import SET_BY_THE_STUDY

_FUNCTIONS = ("caption", "event", "oracle")
_IDENTITY = ("name", "replies", "revision")


class RoleTable:
    """A role's name and arguments, as plain values."""

    def __init__(self, values: Record) -> None:
        self._values, self._class = values, registry.load(registry.ROLES[values["name"]])
        self._asks = issubclass(self._class, RewardRole)

    @classmethod
    def read(cls, table: object, folder: Path) -> Stored:
        """What a user wrote, checked, and with its defaults filled in."""
        table = {"name": table} if isinstance(table, str) else table
        if not isinstance(table, Mapping):
            raise InputError(f'role must be a table such as {{ name = "ellm" }}, not {table!r}.')
        given = keyed(table)
        name = key_among("role", given.pop("name", ""), registry.ROLES)
        blank = cls({"name": name})
        defaults = blank.defaults()
        known = [*defaults, *["oracle"] * blank._asks]
        for key in given.keys() - known:
            raise unknown(f"key of the role {name}", key, known)
        if "oracle" in given and "model" in given:
            raise InputError("An oracle stands in the model's place. Remove model or oracle.")
        texts = ("objective", *_FUNCTIONS)
        role: Record = defaults | {k: v if k in texts else amount(v) for k, v in given.items()}
        for key in (key for key, value in role.items() if value is inspect.Parameter.empty):
            raise InputError(f"The role {name} needs the key {key}.")
        role = {"name": name, **role, **({"model": "none"} if "oracle" in role else {})}
        role |= RoleOptions.among(role).given()
        if isinstance(role.get("examples"), Mapping):
            role["examples"] = list(role["examples"].items())  # Their order is part of the prompt.
        try:
            plain = json.loads(json.dumps(role, allow_nan=False))
        except (TypeError, ValueError):
            raise InputError('role takes plain values. Name a function as "module:name".') from None
        model = stored_model(role["model"], folder)
        cls(role)._built(model="none" if model.replies else model.values["model"])  # No weights.
        functions = (str(role[key]) for key in _FUNCTIONS if role.get(key) is not None)
        return Stored(plain | model.values, model.replies, tuple(functions))

    def defaults(self) -> Record:
        """Of the arguments that a table can set."""
        return {
            name: list(each.default) if isinstance(each.default, tuple) else each.default
            for name, each in inspect.signature(self._class).parameters.items()
            if name not in SET_BY_THE_STUDY
        }

    @property
    def asks_model(self) -> bool:
        return self._asks and self._values["model"].lower() != "none"

    def check(self, env: gym.Env) -> None:
        if "caption" in self._values:
            Narrator(env, *map(self._functions().get, ("caption", "event")))

    def build(self, seed: int, device: str, transcript: Path | None, replayed: bool) -> object:
        if replayed:
            return self._built(seed=seed, device=device, model=f"replay:{transcript}")
        more = {"transcript": transcript} if self.asks_model else {}
        return self._built(seed=seed, device=device, **more)

    def _functions(self) -> Record:
        names = {key: self._values[key] for key in _FUNCTIONS if self._values.get(key) is not None}
        found = {key: attribute_of(str(name)) for key, name in names.items()}
        for key in (key for key, value in found.items() if not callable(value)):
            raise InputError(f"role.{key} must name a function, and {names[key]} is not one.")
        return found

    def _built(self, **more: object) -> object:
        arguments = {k: v for k, v in self._values.items() if k not in _IDENTITY}
        arguments |= more | self._functions()
        if "oracle" in arguments:
            arguments["model"] = arguments.pop("oracle")
        return self._class(**arguments)
