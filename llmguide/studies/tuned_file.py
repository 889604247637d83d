"""Writes what tuning has found: a study file with the best settings, and a list of all trials."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from llmguide.arguments import keyed, spelled_as_key
from llmguide.core import InputError, Record
from llmguide.ledger import Ledger
from llmguide.outputs import write_text
from llmguide.studies.cells import Study
from llmguide.studies.store import TUNING_FILES
from llmguide.studies.tables import as_csv
from llmguide.studies.trials import Search

_HEADING = "# `llmguide tune` wrote this file. Run it with `llmguide study`.\n"


def write_tuned(
    study: Study, searches: Sequence[Search], records: list[Record], folder: Path
) -> Path:
    table = study_table(study, folder)
    for search in searches:
        learner = study.grid.arms[search.arm].learner
        _set(table, search.arm, spelled_as_key(learner.name if learner else search.algo), search)
    file, trials = TUNING_FILES
    with Ledger(folder).writing(keep=("",)) as stage:
        write_text(stage / file, _HEADING + tomli_w.dumps({**table, "tuned": records}))
        write_text(stage / trials, as_csv(_rows(searches)))
    return folder / file


def study_table(study: Study, folder: Path) -> Record:
    """The study, as a file in `folder` would hold it."""
    here, code = folder.resolve(), Path(study.folder).resolve()
    place = os.path.relpath(code, here) if code.anchor == here.anchor else str(code)
    arms = {name: arm.own for name, arm in study.grid.arms.items()}
    return _plain({**study.table, "folder": Path(place).as_posix(), "arms": arms})


def _plain(value: Any) -> Any:
    """TOML has no None, which is the default of every option that takes it but `planner`."""
    if isinstance(value, Mapping):
        return {k: _plain(v) for k, v in value.items() if v is not None or k == "planner"}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, Path):
        return str(value)
    if not isinstance(value, str | int | float | None):
        raise InputError(f'A study file cannot hold {value!r:.100}. Name it as "module:name".')
    return "none" if value is None else value


def _set(table: Record, name: str, learner: str, search: Search) -> None:
    """The best values go into the arm's table for the learner, which comes before all others."""
    if not (values := search.best.values):
        return
    arms = table["arms"]
    if arms[name].get(learner) == {} and learner in table:
        # That meant none of the top's table for the learner. So the other arms each get a copy.
        shared = keyed(table.pop(learner))
        for arm in (arm for arm in arms.values() if arm.get(learner) != {}):
            own = {*arm, *keyed(arm.get("settings", {}))}
            inherited = {key: value for key, value in shared.items() if key not in own}
            arm[learner] = inherited | keyed(arm.get(learner, {}))
    arms[name][learner] = keyed(arms[name].get(learner, {})) | values


def _rows(searches: Sequence[Search]) -> list[Sequence[object]]:
    rows: list[Sequence[object]] = [
        ("arm", "algo", "trial", "state", "area", "seeds", "steps", "seconds", "values", "error")
    ]
    for search in searches:
        for number, trial in enumerate(search.trials):
            about = search.arm, search.algo, number, trial.state
            area = round(trial.score, 4) if trial.scores else None
            cost = len(trial.scores), trial.steps, round(trial.seconds, 1)
            rows.append((*about, area, *cost, json.dumps(trial.values), trial.error))
    return rows
