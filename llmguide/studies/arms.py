"""One arm of a study: a table of a run's options, and the plain settings that it stands for."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import amount, spelled_as_key
from llmguide.core import InputError
from llmguide.inputs import module_of
from llmguide.models import DEFAULT_MODEL
from llmguide.models.records import digest
from llmguide.models.stored import Stored, stored_model
from llmguide.options import fields_of
from llmguide.planners.factory import as_planner, asks_model, is_none
from llmguide.planners.options import PlannerOptions
from llmguide.studies.options import SET_BY_THE_STUDY
from llmguide.training.algorithm import Algorithm
from llmguide.training.spec import RunSpec


def arm_keys(algorithms: Sequence[Algorithm], names: Collection[str]) -> list[str]:
    """Each option of a run, and a table for each of the algorithms' `names`."""
    parts = (part for each in algorithms for part in (each.env_options, each.options))
    options = [key for key in fields_of(*parts, PlannerOptions) if key not in SET_BY_THE_STUDY]
    role = ["role"] * all(each.takes_role for each in algorithms)
    return ["planner", *options, *role, *names]


def options_for(
    table: Mapping[str, object], algorithm: Algorithm, names: Collection[str]
) -> dict[str, object]:
    """An arm's options for one algorithm, whose own table comes last.

    What is no option in that table is one of the model's `settings`, if it takes any.
    """
    given = {k: amount(v) for k, v in table.items() if k not in (*names, "settings", "role")}
    own = _plain_table(table, "settings") | _plain_table(table, algorithm.name)
    options = fields_of(algorithm.env_options, algorithm.options)
    if "settings" in options:
        given["settings"] = {key: own.pop(key) for key in list(own) if key not in options}
    return given | own


def _plain_table(arm: Mapping[str, object], key: str) -> dict[str, object]:
    table = arm.get(key, {})
    if isinstance(table, Mapping):
        with suppress(TypeError, ValueError):
            json.dumps(table := dict(table), allow_nan=False)
            return {spelled_as_key(name): amount(value) for name, value in table.items()}
    raise InputError(f"{key} must be a table of plain values, such as {{ learning_rate = 3e-4 }}.")


class Arm:
    """Its `own` keys lie over those that it has `shared` with the others."""

    def __init__(
        self,
        shared: Mapping[str, object],
        own: Mapping[str, object],
        names: Collection[str],
        folder: Path,
    ) -> None:
        self._table, self._names, self._folder = {**shared, **own}, names, folder
        role = self._table.get("role")
        spec = self._table.setdefault("planner", DEFAULT_MODEL if role is None else "none")
        options = PlannerOptions.among({key: amount(value) for key, value in self._table.items()})
        self._planner = _stored_planner(spec, options, folder)
        if role is not None and asks_model(spec):
            raise InputError(
                "A run keeps one model's transcript, so an arm with a role takes no model as its "
                'planner. Set planner to "none" or "search".'
            )
        self._role = None if role is None else registry.load(registry.ROLE_TABLE).read(role, folder)

    def run(self, algorithm: Algorithm, env_id: str, env: gym.Env) -> tuple[RunSpec, Stored]:
        """Its spec and its settings with one algorithm and one env, but for the seed."""
        spec = algorithm.spec(env_id, options_for(self._table, algorithm, self._names))
        algorithm.check(spec)
        parts = [algorithm.stored(spec, env, self._folder), self._planner]
        values = {"planner": self._planner.values, **parts[0].values}
        if self._role is not None:
            registry.load(registry.ROLE_TABLE)(self._role.values).check(env)
            parts.append(self._role)
            values["role"] = self._role.values
        code = [env_id, *(each for part in parts for each in part.references)]
        if sources := [_source_digest(each) for each in code if ":" in each]:
            values["sources"] = sources
        return spec, Stored(values, "".join(part.replies for part in parts))


def _stored_planner(spec: object, options: PlannerOptions, folder: Path) -> Stored:
    if not isinstance(spec, str | None):
        raise InputError(f'planner must be a text such as "search", not {spec!r}.')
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
    """Of the module's own file, so that runs from before and after an edit never mix."""
    file = getattr(module_of(reference)[0], "__file__", None)
    return _file_digest(file, os.stat(file).st_mtime_ns) if file else ""


@cache
def _file_digest(file: str, changed: int) -> str:
    """Any bytes will do, as in a compiled module. None is lost."""
    return digest(Path(file).read_text("utf-8", "surrogateescape"))[:20]
