"""Transcripts: a header line, then one request and its reply a line, as JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from llmguide.core import InputError, LanguageModel, ModelError
from llmguide.inputs import read_lines, read_text
from llmguide.models.records import ModelLayer, Reply, Request, ask, decode, digest, encode

FORMAT = "llmguide-transcript"
VERSION = 1
MAX_MIB = 512
MAX_LINE_CHARACTERS = 4_000_000


class Header(NamedTuple):
    """The model that a transcript was recorded from."""

    model: str
    can_score: bool


class Recorder(ModelLayer):
    """Appends every request that `model` answers to a transcript."""

    def __init__(self, model: LanguageModel, path: str | os.PathLike[str]) -> None:
        self.name, self.can_score = model.name, model.can_score
        self._model = model
        self._path = path = Path(os.path.expanduser(path)).absolute()
        own = Header(self.name, bool(self.can_score))
        self._header = json.dumps({"format": FORMAT, "version": VERSION, **own._asdict()}) + "\n"
        recorded = _first_header(path, _lines(path)) if os.path.exists(path) else None
        if recorded and recorded != own:
            raise InputError(
                f"{path} is a transcript of {recorded.model}, not of {self.name}. "
                "Record each model in a file of its own."
            )
        self._append("" if recorded else self._header)

    def answer(self, request: Request) -> Reply:
        reply = ask(self._model, request)
        self._append(json.dumps({"request": request, "reply": encode(reply)}) + "\n")
        return reply

    def _append(self, text: str) -> None:
        """Writes once, in append mode, so that the lines of several processes do not mix."""
        path = self._path
        if len(text) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"A request and its reply take over {MAX_LINE_CHARACTERS:,} characters, too long "
                f"for a line of {path}. Shorten the prompt, or record no transcript."
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab+", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                if size and text:
                    file.seek(size - 1)
                    text = text if file.read(1) == b"\n" else "\n" + text
                elif not size and text != self._header:  # The file was removed during the run.
                    text = self._header + text
                if size + len(text) > MAX_MIB * 2**20:
                    raise InputError(
                        f"The transcript {path} would be over {MAX_MIB} MiB, the limit. "
                        "Record each run in a file of its own."
                    )
                if file.write(text.encode()) != len(text):
                    raise OSError("the disk is full")
        except OSError as error:
            raise InputError(
                f"The transcript {path} cannot be written ({error.strerror or error}). "
                "Choose another file."
            ) from None


class Replay(ModelLayer):
    """Answers from a transcript. Where a request was recorded twice, the later reply counts."""

    def __init__(self, file: str) -> None:
        self.name = f"replay:{file}"
        self._path = path = Path(os.path.expanduser(file)).absolute()
        self._replies: dict[str, Reply] = {}
        lines = _lines(path)
        if (header := _first_header(path, lines)) is None:
            raise InputError(f"{path} is empty. Record it with transcript= (--transcript).")
        self.can_score = header.can_score
        for number, line in lines:
            record = _json_object(line)
            if "format" in record:
                # Processes that start a file together each write a header, and so do joined files.
                if _header(path, number, record) != header:
                    raise _bad_line(path, number, "it starts the transcript of another model")
                continue
            request = record.get("request")
            try:
                self._replies[digest(request)] = decode(request, record.get("reply"), "replay")
            except ValueError as error:
                reason = str(error) if record else "it is not a JSON object with a request"
                raise _bad_line(path, number, reason) from None

    def answer(self, request: Request) -> Reply:
        reply = self._replies.get(digest(request))
        if reply is None:
            asked = request["prompt"] if "prompt" in request else request["messages"][-1]["content"]
            raise ModelError(
                f"The transcript {self._path} has no reply to the request that ends "
                f"{asked[-80:]!r}. Use the env, seed and options that it was recorded with, "
                "or record it again."
            )
        return reply


def transcript_text(path: Path) -> str:
    return read_text(path, MAX_MIB, "a transcript")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in read_lines(path, MAX_MIB, "a transcript"):
        if len(line) > MAX_LINE_CHARACTERS:
            raise _bad_line(path, number, f"it is over {MAX_LINE_CHARACTERS:,} characters")
        yield number, line


def _json_object(line: str) -> dict[str, object]:
    """Empty if the line holds anything else."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _first_header(path: Path, lines: Iterator[tuple[int, str]]) -> Header | None:
    """Takes the first of `lines`, which must be a header. None if there is no line."""
    return next((_header(path, number, _json_object(line)) for number, line in lines), None)


def _header(path: Path, number: int, record: dict[str, object]) -> Header:
    if record.get("format") != FORMAT:
        raise InputError(
            f"{path} is not an llmguide transcript (line {number} is not a transcript's header). "
            "Choose another file."
        )
    match record:
        case {"version": int(version)} if version != VERSION:
            raise InputError(
                f"The transcript {path} has format version {version}, and this llmguide reads "
                f"version {VERSION}. Upgrade llmguide, or record a new file."
            )
        case {"version": int(), "model": str(name), "can_score": bool(can_score)}:
            return Header(name, can_score)
    raise _bad_line(path, number, "a header needs version, model and can_score")


def _bad_line(path: Path, number: int, reason: str) -> InputError:
    return InputError(
        f"The transcript {path} is damaged at line {number}: {reason}. "
        "Mend or remove that line, or record a new file."
    )
