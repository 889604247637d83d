"""A run's key, which does not move when llmguide gains an option."""

from __future__ import annotations

from collections.abc import Mapping

from llmguide import registry
from llmguide.core import Record
from llmguide.models.records import digest
from llmguide.planners.options import PlannerOptions
from llmguide.studies.options import Schedule
from llmguide.training.algorithm import Algorithm
from llmguide.training.spec import METHOD


def key_of(settings: Record, algorithm: Algorithm) -> str:
    """A digest of the settings that differ from their defaults.

    A default that changes raises `METHOD`, which it covers too, so a key has one meaning.
    """
    defaults = {**Schedule.defaults(), "planner": PlannerOptions.defaults()}
    defaults |= algorithm.stored_defaults(settings)
    if "role" in settings:
        defaults["role"] = registry.load(registry.ROLE_TABLE)(settings["role"]).defaults()
    return digest([METHOD, _differences(settings, defaults)])[:20]


def _differences(values: Mapping[str, object], defaults: object) -> dict[str, object]:
    usual, found = defaults if isinstance(defaults, Mapping) else {}, dict[str, object]()
    for name, value in values.items():
        if isinstance(value, Mapping):
            inner = _differences(value, usual.get(name))
            if inner or not isinstance(usual.get(name), Mapping):
                found[name] = inner
        elif name not in usual or value != usual[name]:
            # 2e5 and 200_000 are the same run.
            found[name] = int(value) if isinstance(value, float) and value.is_integer() else value
    return found
