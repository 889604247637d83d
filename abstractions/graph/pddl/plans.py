"""Reads plans as planners and models write them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from pathlib import Path

from llmguide.core import InputError
from llmguide.inputs import read_text

MAX_MIB = 1

_NAME = r"[a-z][\w-]*"
_LEAD = re.compile(r"(?:[>*•+-]\s*){0,4}(?:step\s*)?(?:\d+(?:\.\d+)?\s*[.):]\**\s*)?")
_STEP = re.compile(
    rf"(?:\(\s*(?P<lisp>{_NAME}[\w\s,-]*)\)"
    rf"|(?P<name>{_NAME})\s?\((?P<arguments>[\w\s,-]*)\))"
    r"(?:\s*\[[\d.]+\]|\s*\(\d+\))?[\s,.]*"
)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """With their numbers, the lines of the last code fence, or else all of them."""
    lines = list(enumerate(text.lower().split("\n"), 1))
    fences = [n for n, line in lines if line.lstrip().startswith("```") and line.count("```") == 1]
    if fences:
        start, end = [*fences, len(lines) + 1][(len(fences) - 1) // 2 * 2 :][:2]
        lines = lines[start : end - 1]
    for number, line in lines:
        if line := re.sub(r";.*|^\s*#.*|`|\*\*", "", line).strip():
            yield number, line


def steps_in(text: str, actions: Container[str]) -> Iterator[tuple[int, str | None]]:
    """Each step as "(name arguments)" with its line, or None for a line that is no step.

    A sentence, which ends with a colon or a full stop, is passed over.
    """
    for number, line in _lines(text):
        lead = _LEAD.match(line)
        at, found = lead.end() if lead else 0, []
        while step := _STEP.match(line, at):
            found.append(step["lisp"] or f"{step['name']} {step['arguments']}")
            at = step.end()
        rest = line[at:]
        if not found and re.fullmatch(r"[\w\s,-]+\.?", rest) and rest.split()[0] in actions:
            found, rest = [rest.rstrip(".")], ""
        yield from ((number, f"({' '.join(each.replace(',', ' ').split())})") for each in found)
        if rest and (found or at or "(" in rest or not rest.endswith((":", ".", "!"))):
            yield number, None


def read_plan_file(path: Path, actions: Container[str]) -> list[tuple[int, str]]:
    steps = []
    for number, step in steps_in(read_text(path, MAX_MIB, "a plan"), actions):
        if step is None:
            raise InputError(
                f"{path}, line {number}: this is not a step. Write it as (action argument ...), "
                "or start a comment with ';'."
            )
        steps.append((number, step))
    return steps
