"""Writes to the terminal. Text from a model or a user cannot steer it."""

from __future__ import annotations

import sys
from typing import Any, TextIO

from llmguide.core import PlanResult

_SYMBOLS = {"wall": "#", "key": "K", "door": "D", "goal": "G"}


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


def level_text(level: Any) -> str:
    rows = [
        [_SYMBOLS.get(getattr(level.grid.get(x, y), "type", ""), ".") for x in range(level.width)]
        for y in range(level.height)
    ]
    rows[level.agent_pos[1]][level.agent_pos[0]] = ">v<^"[level.agent_dir]
    legend = "  K key, D locked door, G goal, and the agent as an arrow"
    return "\n".join([*("  " + " ".join(row) for row in rows), legend])


def steps_text(steps: int | None, budget: int) -> str:
    return f"not within {budget:,}" if steps is None else f"{steps:,}"
