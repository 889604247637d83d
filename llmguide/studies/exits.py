"""Finds the envs that would end the study's own process, which builds each one to check it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from llmguide.abstractions.binding import free_abstraction
from llmguide.abstractions.episodes import FIRST_TRAINING_SEED
from llmguide.core import Record
from llmguide.envs.sources import create
from llmguide.inputs import exit_text, look_in
from llmguide.studies.pool import apart
from llmguide.studies.workers import Tell


class Trial(NamedTuple):
    env: str
    folder: str
    imports: frozenset[str] = frozenset()


def exiting(envs: Sequence[str], folder: str) -> dict[str, str]:
    """Those of the user's envs that exit as they are imported, built or reset, each with how."""
    results = ((env, apart(_try, Trial(env, folder))) for env in envs if ":" in env)
    return {env: result["error"] for env, result in results if result}


def _try(job: Sequence[Trial], tell: Tell) -> Record:
    look_in(job[0].folder)
    try:
        # Any other fault shows again, where its place is known.
        with suppress(Exception), closing(create(job[0].env)) as env:
            env.reset(seed=FIRST_TRAINING_SEED)
            free_abstraction(env, None)
    except SystemExit as end:
        return {"error": exit_text(end.code)}
    return {}
