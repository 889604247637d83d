"""Builds a run again from the folder that `Run.save` wrote."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmguide.core import Cost, InputError, LLMGuideError, Record
from llmguide.inputs import read_text
from llmguide.training.algorithm import Algorithm
from llmguide.training.run import EPISODES_FILE, FORMAT_VERSION, SUMMARY_FILE, Run
from llmguide.training.spec import RunSpec

MAX_MIB = 256


class LaterFormatError(InputError):
    def __init__(self, path: Path, version: object) -> None:
        super().__init__(f"{path} has format version {version!r:.20}. Upgrade llmguide.")


def read_summary(folder: Path) -> Record:
    text = read_text(folder / SUMMARY_FILE, MAX_MIB, "a run's summary")
    with whole_or_error(folder):
        if (summary := json.loads(text))["version"] != FORMAT_VERSION:
            raise LaterFormatError(folder, summary["version"])
    return summary


def restored(algorithm: Algorithm, spec: RunSpec, folder: Path) -> Run:
    """`spec` must be the one that the run had, but for its `steps` and its `device`."""
    summary = read_summary(folder)
    learned = summary.get("learned", {}).get("abstraction")
    run = algorithm.build(spec.model_copy(update={"learned": learned}))
    with whole_or_error(folder):
        algorithm.load(run, folder)
        run.episodes.read(folder / EPISODES_FILE, summary["success_from"])
        run.seconds, run.resumed = summary["seconds"], summary.get("resumed", [])
        run.models.update(summary["models"])
        if (asked := summary.get("role")) and (kept := getattr(spec.role, "account", None)):
            vars(kept).update(asked, cost=Cost(**asked["cost"]))
        if run.planning is not None:
            account = summary["planning"]
            own = {"sources": Counter(account["sources"]), "cost": Cost(**account["cost"])}
            vars(run.planning).update(account | own)
    return run


@contextmanager
def whole_or_error(place: Path) -> Iterator[None]:
    try:
        yield
    except LLMGuideError:
        raise
    except Exception as error:  # Damaged files surface as many unrelated types.
        raise InputError(
            f"{place} cannot be loaded ({type(error).__name__}: {error!s:.200}). It is damaged, or "
            "its env or its policy class has changed since."
        ) from error
