"""Writes to the terminal. Text from a model or a user cannot steer it."""

from __future__ import annotations

import sys
from typing import TextIO

from llmguide.core import PlanResult


def say(text: str = "") -> None:
    """A result, on stdout."""
    _write(text, sys.stdout)


def note(text: str) -> None:
    """Progress or a fault, on stderr."""
    _write(text, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def transcript_lines(result: PlanResult) -> list[str]:
    lines = []
    for event in result.transcript:
        first, *rest = event.text.strip().splitlines() or [""]
        lines += [f"  {event.speaker + ':':<8}{first}", *(" " * 10 + line for line in rest)]
    return lines


def steps_text(steps: int | None, budget: int) -> str:
    return f"not within {budget:,}" if steps is None else f"{steps:,}"
