"""The `role` of an arm or of `train`: a reward or a memory, by its name and arguments."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import key_among, keyed, unknown
from llmguide.core import InputError, Record
from llmguide.inputs import attribute_of
from llmguide.models.stored import Stored, stored_model
from llmguide.numerals import amount
from llmguide.roles.arguments import WrappingRole
from llmguide.roles.asking import RoleOptions
from llmguide.roles.captions import Narrator
from llmguide.roles.rewards import RewardRole
from llmguide.studies.options import SET_BY_THE_STUDY

_FUNCTIONS = ("caption", "event", "oracle")
_IDENTITY = ("name", "replies", "revision")
_AGENTS = {
    "saycan": ("SayCan", "play()"),
    "lid": ("LID", "fit() and play()"),
    "nlrl": ("NLRL", "iterate() and act()"),
}


class RoleTable:
    """A role's name and arguments. An arm's are plain values."""

    def __init__(self, values: Record) -> None:
        self._values, self._class = values, registry.load(registry.ROLES[values["name"]])
        self._asks = issubclass(self._class, RewardRole)

    @classmethod
    def for_run(cls, role: object, seed: int, device: str) -> object:
        """What `train` was given, as a role. A table's functions and model can be objects here."""
        if isinstance(role, WrappingRole):
            return role
        values = cls._checked(role, SET_BY_THE_STUDY)
        return cls({"seed": seed, "device": device, **values})._built()

    @classmethod
    def read(cls, table: object, folder: Path) -> Stored:
        """What a user wrote in an arm, checked, and with its defaults filled in."""
        role = cls._checked(table)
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

    @classmethod
    def _checked(cls, table: object, more_keys: Collection[str] = ()) -> Record:
        table = {"name": table} if isinstance(table, str) else table
        if not isinstance(table, Mapping):
            kind = table if isinstance(table, type) else type(table)
            for each in kind.__mro__:
                _refuse_agent(each.__name__)
            raise InputError(
                'role must be a name such as "helm", or a table with that name and the role\'s '
                f"arguments, not {table!r:.100}. train also takes a built role, such as HELM()."
            )
        given = keyed(table)
        if "name" not in given:
            raise InputError(f"role needs the key name: {', '.join(registry.ROLES)}.")
        _refuse_agent(given["name"])
        name = key_among("role", given.pop("name"), registry.ROLES)
        blank = cls({"name": name})
        defaults, taken = blank.defaults(), inspect.signature(blank._class).parameters
        known = [*defaults, *["oracle"] * blank._asks, *(key for key in more_keys if key in taken)]
        for key in given.keys() - known:
            raise unknown(f"key of the role {name}", key, known)
        if "oracle" in given and "model" in given:
            raise InputError("An oracle stands in the model's place. Remove model or oracle.")
        texts = ("objective", "transcript", *_FUNCTIONS)
        role: Record = defaults | {k: v if k in texts else amount(v) for k, v in given.items()}
        for key in (key for key, value in role.items() if value is inspect.Parameter.empty):
            raise InputError(f"The role {name} needs the key {key}.")
        role = {"name": name, **role, **({"model": "none"} if "oracle" in role else {})}
        return role | RoleOptions.among(role).given()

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
        found = {k: v if callable(v) else attribute_of(str(v)) for k, v in names.items()}
        for key in (key for key, value in found.items() if not callable(value)):
            raise InputError(f"role.{key} must name a function, and {names[key]} is not one.")
        return found

    def _built(self, **more: object) -> object:
        arguments = {k: v for k, v in self._values.items() if k not in _IDENTITY}
        arguments |= more | self._functions()
        if "oracle" in arguments:
            arguments["model"] = arguments.pop("oracle")
        return self._class(**arguments)


def _refuse_agent(name: object) -> None:
    if agent := _AGENTS.get(re.sub(r"[\W_]", "", str(name).lower())):
        raise InputError(
            f"{agent[0]} is an agent of its own, and no learner trains under it. Build "
            f"llmguide.roles.{agent[0]}(env, ...), and call its {agent[1]}. A learner's role can "
            f"be: {', '.join(registry.ROLES)}."
        )
