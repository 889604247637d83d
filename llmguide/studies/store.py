"""A study's folder. Each run is a file named by a digest of its settings, so none can mix."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from llmguide.core import InputError
from llmguide.models.records import digest
from llmguide.outputs import writable_folder, write_text

VERSION = 1


def key_of(settings: Mapping[str, Any]) -> str:
    return digest(settings)[:20]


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

    def write_index(self, view: Mapping[str, Any], runs: list[dict[str, Any]]) -> None:
        path = self.folder / "study.json"
        if path.exists():
            self.index()
        _write(path, "llmguide-study", {**view, "runs": runs})

    def index(self) -> dict[str, Any]:
        """The latest study that was run here: its report's settings, and its runs."""
        path = self.folder / "study.json"
        index = _read(path, "llmguide-study")
        if index is None or "runs" not in index:
            fix = "Move it away" if path.exists() else "Name the folder that --out named"
            raise InputError(f"{path} is missing, or is not a study's index. {fix}.")
        return index

    def result(self, key: str) -> dict[str, Any] | None:
        """A finished run, or a failed one with its "error". A damaged file counts as none."""
        result = _read(self._run_file(key), "llmguide-study-run")
        return result if result and ("error" in result or "metrics" in result) else None

    def finished(self, key: str) -> bool:
        return "metrics" in (self.result(key) or {})

    def save(self, key: str, result: dict[str, Any]) -> None:
        if transcript := result.pop("transcript", ""):
            write_text(self.transcript(key), transcript)
        _write(self._run_file(key), "llmguide-study-run", result)

    def transcript(self, key: str) -> Path:
        return self.folder / "transcripts" / f"{key}.jsonl"

    def _run_file(self, key: str) -> Path:
        return self.folder / "runs" / f"{Path(key).name}.json"


def _write(path: Path, kind: str, record: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": kind, "version": VERSION, **record}) + "\n")


def _read(path: Path, kind: str) -> dict[str, Any] | None:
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
