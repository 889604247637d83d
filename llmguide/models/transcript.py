"""Transcripts: a header line, then one request and its reply a line, as JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from llmguide.core import InputError, LanguageModel, ModelError
from llmguide.models.records import Layer, Reply, Request, ask, decode, digest, encode

FORMAT = "llmguide-transcript"
VERSION = 1
MAX_FILE_BYTES = 512 * 2**20
MAX_LINE_CHARACTERS = 4_000_000


class Recorder(Layer):
    """Appends every request that `model` answers to a transcript."""

    def __init__(self, model: LanguageModel, path: str | os.PathLike[str]) -> None:
        self.name, self.can_score = model.name, model.can_score
        self._model = model
        self._path = Path(os.path.expanduser(path)).absolute()
        self._append(None)

    def answer(self, request: Request) -> Reply:
        reply = ask(self._model, request)
        self._append({"request": request, "reply": encode(reply)})
        return reply

    def _append(self, record: dict[str, Any] | None) -> None:
        """Writes once, in append mode, so that the lines of several processes do not mix."""
        path = self._path
        text = "" if record is None else json.dumps(record) + "\n"
        if len(text) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"A request and its reply take over {MAX_LINE_CHARACTERS:,} characters, too long "
                f"for a line of {path}. Shorten the prompt, or record no transcript."
            )
        try:
            if not self._has_header():
                header = {"model": self.name, "can_score": bool(self.can_score)}
                text = json.dumps({"format": FORMAT, "version": VERSION, **header}) + "\n" + text
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab+", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                if size and text:
                    file.seek(size - 1)
                    text = text if file.read(1) == b"\n" else "\n" + text
                if size + len(text) > MAX_FILE_BYTES:
                    raise _too_big(path)
                if file.write(text.encode()) != len(text):
                    raise OSError("the disk is full")
        except OSError as error:
            raise InputError(
                f"The transcript {path} cannot be written ({error.strerror or error}). "
                "Choose another file."
            ) from None

    def _has_header(self) -> bool:
        if not self._path.exists():
            return False
        with closing(_lines(self._path)) as lines:
            first = next(lines, None)
        if first is None:
            return False
        recorded = _header(self._path, *first)
        if recorded != (self.name, self.can_score):
            raise InputError(
                f"{self._path} is a transcript of {recorded[0]}, not of {self.name}. "
                "Record each model in a file of its own."
            )
        return True


class Replay(Layer):
    """Answers from a transcript. Where a request was recorded twice, the later reply counts."""

    def __init__(self, file: str) -> None:
        self.name = f"replay:{file}"
        self._path = path = Path(os.path.expanduser(file)).absolute()
        self._replies: dict[str, Reply] = {}
        with closing(_lines(path)) as lines:
            first = next(lines, None)
            if first is None:
                raise InputError(f"{path} is empty. Record it with transcript= (--transcript).")
            header = _header(path, *first)
            for number, line in lines:
                try:
                    self._add(number, _parse(line), header)
                except InputError:
                    raise
                except ValueError as error:
                    raise _bad_line(path, number, str(error)) from None
        self.can_score = header[1]

    def _add(self, number: int, record: dict[str, Any], header: tuple[str, bool]) -> None:
        if "format" not in record:
            request = record.get("request")
            self._replies[digest(request)] = decode(request, record.get("reply"), "replay")
        # Processes that start a file together each write the header, and so do joined files.
        elif _header(self._path, number, json.dumps(record)) != header:
            raise ValueError("it starts the transcript of another model")

    def answer(self, request: Request) -> Reply:
        reply = self._replies.get(digest(request))
        if reply is None:
            asked = request.get("prompt") or request["messages"][-1]["content"]
            raise ModelError(
                f"The transcript {self._path} has no reply to the request that ends "
                f"{asked[-80:]!r}. Use the env, seed and options that it was recorded with, "
                "or record it again."
            )
        return reply


def _lines(path: Path) -> Generator[tuple[int, str], None, None]:
    """The lines that are not blank, with their numbers."""
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _too_big(path)
        # Bad bytes are kept until `_parse`, so that the error can name their line.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise _bad_line(path, number, f"it is over {MAX_LINE_CHARACTERS:,} characters")
                if line.strip():
                    yield number, line
    except OSError as error:
        raise InputError(
            f"The transcript {path} cannot be read ({error.strerror or error}). Check the path."
        ) from None


def _parse(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line.encode())
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _header(path: Path, number: int, line: str) -> tuple[str, bool]:
    """The recorded model's name, and whether it can score."""
    try:
        record = _parse(line)
        if record.get("format") != FORMAT:
            raise ValueError("it is not a transcript's header")
    except ValueError as error:
        raise InputError(
            f"{path} is not an llmguide transcript (line {number}: {error}). Choose another file."
        ) from None
    match record:
        case {"version": int(version)} if version != VERSION:
            raise InputError(
                f"The transcript {path} has format version {version}, and this llmguide reads "
                f"version {VERSION}. Upgrade llmguide, or record a new file."
            )
        case {"version": int(), "model": str(name), "can_score": bool(can_score)}:
            return name, can_score
    raise _bad_line(path, number, "a header needs version, model and can_score")


def _bad_line(path: Path, number: int, reason: str) -> InputError:
    return InputError(
        f"The transcript {path} is damaged at line {number}: {reason}. "
        "Mend or remove that line, or record a new file."
    )


def _too_big(path: Path) -> InputError:
    return InputError(
        f"The transcript {path} is past the limit of {MAX_FILE_BYTES // 2**20} MiB. "
        "Record each run in a file of its own."
    )
