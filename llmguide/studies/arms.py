"""One arm of a study: a table of a run's options, and the plain settings that it stands for."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import cast

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import keyed, spelled_as_key
from llmguide.core import InputError
from llmguide.inputs import module_of
from llmguide.models import DEFAULT_MODEL
from llmguide.models.records import digest
from llmguide.models.stored import Stored, stored_model
from llmguide.numerals import amount, shown
from llmguide.options import fields_of
from llmguide.planners.factory import as_planner, asks_model, is_none
from llmguide.planners.options import PlannerOptions
from llmguide.studies.options import SET_BY_THE_STUDY
from llmguide.training.algorithm import Algorithm
from llmguide.training.spec import RunOptions, RunSpec

_NO_OPTIONS = ("algo", "role", "space")


def arm_keys(algorithms: Sequence[Algorithm], names: Collection[str]) -> list[str]:
    """Each option of a run, and a table for each of the algorithms' `names`."""
    parts = (part for each in algorithms for part in (each.env_options, each.options))
    options = [key for key in fields_of(*parts, PlannerOptions) if key not in SET_BY_THE_STUDY]
    role = ["role"] * all(each.takes_role for each in algorithms)
    return ["planner", *options, *role, *names]


def options_for(
    tables: Sequence[Mapping[str, object]],
    algorithm: Algorithm,
    names: Collection[str],
    over: Mapping[str, object] | None = None,
) -> dict[str, object]:
    """One algorithm's options. Each table lies over those before it, one value at a time.

    Within a table, the algorithm's own table comes last. What is no option there is one of the
    model's `settings`, if it takes any. An empty table in the last stands for the defaults.
    The values of `over` come after all of them.
    """
    given, name = dict[str, object](), spelled_as_key(algorithm.name)
    cleared = [key for key in ("settings", name) if tables[-1].get(key) == {}]
    for whole in tables:
        table = {key: value for key, value in whole.items() if key not in cleared}
        given |= _with_settings({k: v for k, v in table.items() if k not in (*names, *_NO_OPTIONS)})
        given |= _with_settings(_plain_table(table, name))
    given |= over or {}
    for key in sorted(given.keys() & {*RunOptions.model_fields, *SET_BY_THE_STUDY} - {"planner"}):
        raise InputError(f"The study sets {key}. Remove it from settings and {algorithm.name}.")
    options = fields_of(algorithm.env_options, algorithm.options, PlannerOptions, RunOptions)
    if "settings" in options:
        given["settings"] = {key: given.pop(key) for key in list(given) if key not in options}
    return given


def _with_settings(table: Mapping[str, object]) -> dict[str, object]:
    values = {key: amount(value) for key, value in table.items() if key != "settings"}
    for key, value in _plain_table(table, "settings").items():
        if values.setdefault(key, read := amount(value)) != read:
            raise InputError(f"{key} is given twice, once in settings. Remove one.")
    return values


def _plain_table(arm: Mapping[str, object], key: str) -> dict[str, object]:
    if not isinstance(table := arm.get(key, {}), Mapping):
        raise InputError(f"{key} must be a table, such as {{ learning_rate = 3e-4 }}.")
    for name, value in table.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(
                f"{key}.{name} must be a plain value such as a finite number, not {shown(value)}."
            ) from None
    return keyed(table)


class Arm:
    """Its `own` keys lie over those that it has `shared` with the others.

    With a `learner` of its own, it has that in the place of each of the study's.
    """

    def __init__(
        self,
        shared: Mapping[str, object],
        own: Mapping[str, object],
        names: Collection[str],
        folder: Path,
        learner: Algorithm | None = None,
    ) -> None:
        self.shared, self.own, self.learner, self.names = shared, own, learner, names
        role = own.get("role", shared.get("role"))
        usual = {"planner": DEFAULT_MODEL if role is None else "none"}
        self._tables, self._folder = (usual, shared, own), folder
        self._role = None if role is None else registry.load(registry.ROLE_TABLE).read(role, folder)
        self._planners: dict[str, Stored] = {}

    def _planner(self, given: Mapping[str, object]) -> Stored:
        planner = _stored_planner(given["planner"], PlannerOptions.among(given), self._folder)
        if self._role is not None and asks_model(given["planner"]):
            raise InputError(
                "A run keeps one model's transcript, so an arm with a role takes no model as its "
                'planner. Set planner to "none" or "search".'
            )
        return planner

    def options(
        self, algorithm: Algorithm, over: Mapping[str, object] | None = None
    ) -> dict[str, object]:
        return options_for(self._tables, algorithm, self.names, over)

    def names_set(self, table: Mapping[str, object], algorithm: Algorithm) -> set[str]:
        """The options and settings that one of its tables gives a value."""
        cleared = [
            key for key in ("settings", spelled_as_key(algorithm.name)) if self.own.get(key) == {}
        ]
        given = options_for([table, {key: {} for key in cleared}], algorithm, self.names)
        return {*given, *cast(Mapping[str, object], given.get("settings", {}))}

    def run(
        self,
        algorithm: Algorithm,
        env_id: str,
        env: gym.Env,
        success: str | None,
        over: Mapping[str, object] | None = None,
    ) -> tuple[RunSpec, Stored]:
        """Its spec and its settings with one algorithm and one env, but for the seed.

        `success` is the one that all arms share, if they need to be told it.
        """
        given = self.options(algorithm, over) | ({"success": success} if success else {})
        if (key := repr((given["planner"], PlannerOptions.among(given)))) not in self._planners:
            self._planners[key] = self._planner(given)
        planner, spec = self._planners[key], algorithm.spec(env_id, given)
        algorithm.check(spec)
        parts = [algorithm.stored(spec, env, self._folder), planner]
        values = {"planner": planner.values, **parts[0].values}
        if self._role is not None:
            registry.load(registry.ROLE_TABLE)(self._role.values).check(env)
            parts.append(self._role)
            values["role"] = self._role.values
        named = [env_id, algorithm.name, *(each for part in parts for each in part.references)]
        if code := tuple(
            each for each in named if ":" in each and not each.startswith("llmguide.")
        ):
            values["sources"] = [_source_digest(each) for each in code]
        return spec, Stored(values, "".join(part.replies for part in parts), code)


def _stored_planner(spec: object, options: PlannerOptions, folder: Path) -> Stored:
    if not isinstance(spec, str | None):
        raise InputError(f'planner must be a text such as "search", not {shown(spec)}.')
    if spec is None or is_none(spec):
        return Stored({"spec": "none"})
    prefix, colon, name = (part.strip() for part in spec.partition(":"))
    found = stored_model(prefix.lower() + colon + name, folder)
    values = dict(found.values)
    values = {"spec": values.pop("model"), **values, **options.given()}
    if not found.replies:
        as_planner(values["spec"], options)  # It checks the name, and loads no weights.
    return Stored(values, found.replies)


def _source_digest(reference: str) -> str:
    """Of the module's own file. What that imports is known only to a run's worker."""
    file = getattr(module_of(reference)[0], "__file__", None)
    return _file_digest(file, os.stat(file).st_mtime_ns) if file else ""


@cache
def _file_digest(file: str, changed: int) -> str:
    """Any bytes will do, as in a compiled module. None is lost."""
    return digest(Path(file).read_text("utf-8", "surrogateescape"))[:20]
