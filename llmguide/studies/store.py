"""A study's folder. Each run is a file named by its key, so none can mix."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from llmguide.core import InputError, Record
from llmguide.outputs import writable_folder, write_text
from llmguide.training.spec import METHOD

VERSION = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def held(self) -> Iterator[None]:
        """The lock goes with its process, so a killed command leaves none behind."""
        for name in ("runs", "transcripts"):
            writable_folder(self.folder / name)
        try:
            with FileLock(self.folder / ".lock", timeout=0):
                yield
        except Timeout:
            raise InputError(
                f"Another command is running a study in {self.folder}. Wait for it, or choose "
                "another folder."
            ) from None

    def check_method(self) -> None:
        """Raise `InputError` unless this llmguide's runs belong beside any that are here."""
        if (self.folder / "study.json").exists() and (method := self.index()["method"]) != METHOD:
            raise InputError(
                f"{self.folder} holds runs of method {method}, and this llmguide has method "
                f"{METHOD}, under which the same settings give other results. One table must not "
                "mix the two. Choose a new folder (--out). `report` and --replay still read it."
            )

    def write_index(self, view: Record, runs: list[Record]) -> None:
        _write(
            self.folder / "study.json", "llmguide-study", {**view, "method": METHOD, "runs": runs}
        )

    def index(self) -> Record:
        """The latest study that was run here: its report's settings, and its runs."""
        path = self.folder / "study.json"
        index = _read(path, "llmguide-study")
        if index is None or "runs" not in index:
            fix = "Move it away" if path.exists() else "Name the folder that --out named"
            raise InputError(f"{path} is missing, or is not a study's index. {fix}.")
        return {"method": 1, **index}

    def result(self, key: str) -> Record | None:
        """A finished run, or a failed one with its "error". A damaged file counts as none."""
        result = _read(self._run_file(key), "llmguide-study-run")
        return result if result and ("error" in result or "metrics" in result) else None

    def finished(self, key: str) -> bool:
        return "metrics" in (self.result(key) or {})

    def save(self, key: str, result: Record) -> None:
        if transcript := result.pop("transcript", ""):
            write_text(self.transcript(key), transcript)
        _write(self._run_file(key), "llmguide-study-run", result)

    def transcript(self, key: str) -> Path:
        return self.folder / "transcripts" / f"{key}.jsonl"

    def _run_file(self, key: str) -> Path:
        return self.folder / "runs" / f"{Path(key).name}.json"


def _write(path: Path, kind: str, record: Record) -> None:
    write_text(path, json.dumps({"format": kind, "version": VERSION, **record}) + "\n")


def _read(path: Path, kind: str) -> Record | None:
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if not isinstance(record, dict) or record.get("format") != kind:
        return None
    if record.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {record.get('version')}, and this llmguide reads version "
            f"{VERSION}. Upgrade llmguide."
        )
    return record
