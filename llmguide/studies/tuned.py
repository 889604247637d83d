"""The record of tuning in a study file, and whether it still holds for the file's arms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from llmguide.core import InputError, Record
from llmguide.models.records import digest
from llmguide.studies.keys import key_of
from llmguide.studies.options import Schedule
from llmguide.studies.records import Tuned
from llmguide.training.algorithm import Algorithm

_OF_ONE_RUN = ("seed", "first_level", *Schedule.model_fields)


def digest_of(runs: Iterable[tuple[Record, Algorithm]]) -> str:
    """Of an arm's settings on each env. More seeds, steps or evaluations leave it as it is."""
    keys = (
        key_of({k: v for k, v in settings.items() if k not in _OF_ONE_RUN}, algorithm)
        for settings, algorithm in runs
    )
    return digest(sorted(keys))[:20]


def tuning_of(tuned: object, runs: Sequence[tuple[str, str, Record, Algorithm]]) -> list[Record]:
    """For the study's index. `runs` has an arm, a learner and its settings for each env."""
    if not (isinstance(tuned, list) and all(isinstance(each, Mapping) for each in tuned)):
        raise InputError("`llmguide tune` writes this key, as a list of tables. Remove it.")
    found = []
    for record in map(dict, tuned):
        if fault := Tuned.fault(record):
            raise InputError(f"It is damaged ({fault}). Run `llmguide tune` again, or remove it.")
        if own := [run[2:] for run in runs if run[:2] == (record["arm"], record["algo"])]:
            edited = record.pop("digest", None) != digest_of(own)
            found.append({**record, "edited": edited})
    return found
