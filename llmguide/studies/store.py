"""A study's folder. Each run is a file named by its key, so none can mix."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from llmguide.core import InputError, Record
from llmguide.ledger import Ledger
from llmguide.outputs import explained, remove_partials, writable_folder, write_bytes, write_text
from llmguide.studies.records import Failed, Finished, Index
from llmguide.training.spec import METHOD
from llmguide.user_code import CodeNow

VERSION, MAX_MIB = 1, 64
TUNING_FILES = ("tuned.toml", "trials.csv")
_IN_EVERY_REPORT = (
    "report.html",
    "curves.csv",
    "table.csv",
    "table.tex",
    "methods.txt",
    "profile.pdf",
    "profile.png",
    "return.pdf",
    "return.png",
)
_FIGURES = ("success", "return", "score", "win_rate", "achievements", "profile")
_MARKS = {
    "report.html": b"95% bootstrap intervals",
    "curves.csv": b"env,algo,arm,seed,step,",
    "table.csv": b"env,algo,arm,policy_invariant,",
    "table.tex": b"% Written by llmguide.",
    "table.te[x]": b"Env & Learner & Arm & ",  # That of an earlier release.
    "methods.txt": b"We evaluated each run ",
    "achievements.csv": b"env,algo,arm,seed,score,",
    **{f"{name}.{kind}": b"Matplotlib" for name in _FIGURES for kind in ("pdf", "png")},
    "tensorboard/*/*/*/seed-*/events.out.tfevents.*": b"held_out/return",
    "tensorboard/*/*/*/seed-*/events.out.tfevent[s].*": b"evaluation/return",
}
"""What a report's files are known by, in a folder that was made or copied without a ledger."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._index = folder, folder / "study.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """The lock goes with its process, so a killed command leaves none behind."""
        for name in ("runs", "transcripts"):
            writable_folder(self.folder / name)
        try:
            with FileLock(self.folder / ".llmguide-lock", timeout=0):
                remove_partials(self.checkpoint("*"))
                yield
        except Timeout:
            raise InputError(
                f"Another command is running a study in {self.folder}. Wait for it, or choose "
                "another folder."
            ) from None

    def check(self) -> None:
        """Raise `InputError` unless this llmguide's runs and their report belong here."""
        if self._index.exists() and (method := self.index()["method"]) != METHOD:
            raise InputError(
                f"{self.folder} holds runs of method {method}, and this llmguide has method "
                f"{METHOD}, under which the same settings give other results. One table must not "
                "mix the two. Choose a new folder (--out). `report` and --replay still read it."
            )
        if (ledger := Ledger(self.folder)).path.exists() or not self._index.exists():
            ledger.check(_IN_EVERY_REPORT)

    def ledger(self) -> Ledger:
        """Of the report's files. It is begun if there is none."""
        (ledger := Ledger(self.folder)).adopt(_MARKS if self._index.exists() else {})
        return ledger

    def write_index(self, view: Record, runs: list[Record], code_folder: str = ".") -> None:
        self.ledger()  # While it is still plain whether a report was ever written here.
        here, code = self.folder.resolve(), Path(code_folder).resolve()
        place = os.path.relpath(code, here) if code.anchor == here.anchor else str(code)
        index = {**view, "method": METHOD, "code_folder": place, "runs": runs}
        known = self.schedules()
        index["schedules"] = known + [
            each for each in view.get("schedules", ()) if each not in known
        ]
        _write(self._index, "llmguide-study", index)

    def schedules(self) -> list[Record]:
        """The `steps` of each study that was run here, with the keys that space its evaluations."""
        index = self.index() if self._index.exists() else {}
        return index.get("schedules", [{"steps": index["steps"]}] if index else [])

    def index(self) -> Record:
        """The latest study that was run here: its report's settings, and its runs."""
        path = self._index
        index = _read(path, "llmguide-study") if path.exists() else None
        if index is None:
            fix = "Move it away" if path.exists() else "Name the folder that --out named"
            raise InputError(f"{path} is missing, or is not a study's index. {fix}.")
        if fault := Index.fault(index):
            raise InputError(
                f"{path} is damaged ({fault}). Move it away, and run the study again. Its "
                "finished runs are kept."
            )
        return {"method": 1, **index}

    def result(self, name: str) -> Record | None:
        """A finished run, or the "error" of one that failed, is damaged, or is out of date."""
        result = self.stored(name, self._view["metric"])
        if result and (file := self.changed_since(result)):
            return {"error": f"It is stale: {file} has changed since it was run."}
        return result

    def changed_since(self, result: Record) -> str:
        """A file of the user's that is no longer what that run imported, if there is any."""
        return self._code.changed(result) if result.get("code") else ""

    def name_for(self, key: str, metric: str, code: CodeNow) -> tuple[str, bool]:
        """The name of the run with this key and this code, and whether it is finished.

        Runs of other code are kept, as an edit may be undone. The next are KEY-2, KEY-3 and so on.
        """
        free = []
        for name in (key if number == 1 else f"{key}-{number}" for number in count(1)):
            if (result := self.stored(name, metric)) is None:
                break
            if "error" in result:
                free.append(name)
            elif not code.changed(result):
                return name, True
        return [*free, name][0], False

    @cached_property
    def _view(self) -> Record:
        return self.index()

    @cached_property
    def _code(self) -> CodeNow:
        return CodeNow(self.code_folder)

    @property
    def code_folder(self) -> Path:
        return self.folder.resolve() / self._view.get("code_folder", "")

    def stored(self, name: str, metric: str) -> Record | None:
        """As `result`, whatever has become of the user's code."""
        if not (path := self._run_file(name)).exists():
            return None
        if (result := _read(path, "llmguide-study-run")) is None:
            return {"error": f"{path} is damaged (it is not the JSON of a run)."}
        fault = (Failed if "error" in result else Finished).fault(result)
        if not (fault or "error" in result or metric in ("success", *result["metrics"])):
            fault = f"it lacks the study's metric, {metric[:100]}"
        return {"error": f"{path} is damaged ({fault})."} if fault else result

    def save(self, key: str, result: Record) -> None:
        if transcript := result.pop("transcript", ""):
            write_text(self.transcript(key), transcript)
        for name, contents in result.pop("saved", {}).items():
            _write_bytes(self.model(key) / name, contents)
        needed = result.pop("continuable", False) or "error" in result
        _write(self._run_file(key), "llmguide-study-run", result)
        if not needed:
            self.checkpoint(key).unlink(missing_ok=True)

    def model(self, key: str) -> Path:
        """A folder as `Run.save` writes it. It is whole once the run has a result."""
        return self.folder / "models" / key

    def checkpoint(self, key: str) -> Path:
        return self.folder / "checkpoints" / f"{key}.zip"

    def save_checkpoint(self, key: str, packed: bytes) -> None:
        _write_bytes(self.checkpoint(key), packed)

    def save_recording(self, key: str, suffix: str, contents: bytes) -> None:
        _write_bytes(self.folder / "recordings" / f"{key}.{suffix}", contents)

    def transcript(self, key: str) -> Path:
        return self.folder / "transcripts" / f"{key}.jsonl"

    def recording(self, key: str) -> Path | None:
        """An episode of the trained agent: a GIF, or a text file where the env draws nothing."""
        files = (self.folder / "recordings" / f"{key}.{kind}" for kind in ("gif", "txt"))
        return next((file for file in files if file.is_file()), None)

    def _run_file(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"


def _write(path: Path, kind: str, record: Record) -> None:
    write_text(path, json.dumps({"format": kind, "version": VERSION, **record}) + "\n")


def _write_bytes(path: Path, contents: bytes) -> None:
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, contents)


def _read(path: Path, kind: str) -> Record | None:
    try:
        plausible = path.is_file() and path.stat().st_size <= MAX_MIB * 2**20
        record = json.loads(path.read_bytes()) if plausible else None
    except (ValueError, RecursionError):
        return None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if not isinstance(record, dict) or record.get("format") != kind:
        return None
    if type(record.get("version")) is not int or record["version"] < 1:
        return None
    if record["version"] != VERSION:
        raise InputError(
            f"{path} has format version {record.get('version')}, and this llmguide reads version "
            f"{VERSION}. Upgrade llmguide."
        )
    return record
