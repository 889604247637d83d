"""Reads plans as planners and models write them."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from llmguide.core import InputError
from llmguide.inputs import read_text
from llmguide.planners.passages import LINKS

MAX_MIB = 1

_NAME = r"[a-z][\w-]*"
_LEAD = re.compile(r"(?:[>*•+-]\s*){0,4}(?:step\s*)?(?:\d+(?:\.\d+)?\s*[.):]\**\s*)?")
_STEP = re.compile(
    rf"(?:\(\s*(?P<lisp>{_NAME}[\w\s,-]*)\)"
    rf"|(?P<name>{_NAME})\s?\((?P<arguments>[\w\s,-]*)\))"
    r"(?:\s*\[[\d.]+\]|\s*\(\d+\))?[\s,.]*"
)
_BETWEEN = re.compile(rf"(?:(?:->|→|=>|;)\s*)?{LINKS}{{0,3}}")
_ASIDE = re.compile(r"^[-–—:(]|n't\b|\b(?:not|cannot|never|instead|because|before|so|or|but)\b")
_FENCE = re.compile(r"\s*```[^`]*")
_COMMENT = re.compile(r"(?:(?<!\));|;(?!\s*\()).*|^\s*#.*")
"""The semicolon in "(a); (b)" parts two steps."""


class PlanFile(NamedTuple):
    """The steps, each after its line's number, and the lines of other text that were not read."""

    steps: list[tuple[int, str]]
    passed_over: list[int]


def steps_in(line: str, actions: Collection[str]) -> tuple[list[str], str]:
    """The steps that a line starts with, each as "(name arguments)", and the rest of it."""
    line = _bare(line)
    at, found = _past(_LEAD, line, 0), []
    while step := _next_step(line, at, actions):
        found.append(step["lisp"] or f"{step['name']} {step['arguments']}")
        at = step.end()
    rest = line[at:]
    if not found and re.fullmatch(r"[\w\s,-]+\.?", rest) and rest.rstrip(".").split()[0] in actions:
        found, rest = [rest.rstrip(".")], ""
    return [f"({' '.join(each.replace(',', ' ').split())})" for each in found], rest


def steps_named(line: str, actions: Collection[str]) -> list[str]:
    """Also those within a model's sentence. A line with none of `actions` has no steps."""
    steps, rest = steps_in(re.sub(r'^\s*\[|"', "", line), actions)
    if not any(_name_of(step) in actions for step in steps):
        steps, rest = [], _bare(line)
    for inner in re.findall(r"\([^()]*\)", _ASIDE.split(rest, maxsplit=1)[0]):
        steps += [step for step in steps_in(inner, actions)[0] if _name_of(step) in actions]
    return steps


def read_plan_file(path: Path, actions: Collection[str], objects: Collection[str]) -> PlanFile:
    """The last code block is the plan, or else the whole file. Sentences can stand around it."""
    lines = re.split(r"\r\n?|\n", read_text(path, MAX_MIB, "a plan"))
    fences = [n for n, line in enumerate(lines, 1) if _FENCE.fullmatch(line)]
    start, end = [*(fences or [0]), len(lines) + 1][max(len(fences) - 1, 0) // 2 * 2 :][:2]
    plan, sentence = PlanFile([], []), 0
    for number, line in enumerate(lines, 1):
        if _FENCE.fullmatch(line) or not (text := _bare(line)):
            continue
        if not start < number < end:
            plan.passed_over.append(number)
            continue
        steps, rest = steps_in(text, actions)
        if steps and sentence:
            raise _no_step(path, sentence)
        plan.steps.extend((number, step) for step in steps)
        if rest:
            if rest != text or not _is_sentence(text, actions, objects):
                raise _no_step(path, number)
            plan.passed_over.append(number)
            if plan.steps and not text.endswith(":"):
                sentence = sentence or number
    return plan


def _name_of(step: str) -> str:
    return step.strip("()").split()[0]


def _bare(line: str) -> str:
    return _COMMENT.sub("", re.sub(r"`|\*\*", "", line.lower())).strip()


def _past(pattern: re.Pattern[str], line: str, at: int) -> int:
    found = pattern.match(line, at)
    return found.end() if found else at


def _next_step(line: str, at: int, actions: Collection[str]) -> re.Match[str] | None:
    """It may follow a word such as "then", unless that is an action's name."""
    step = _STEP.match(line, at)
    if step and (step["lisp"] or step["name"] in actions):
        return step
    return _STEP.match(line, _past(_BETWEEN, line, at)) or step


def _is_sentence(text: str, actions: Collection[str], objects: Collection[str]) -> bool:
    """False also for what may be a step with a slip in it, such as "unplg a."."""
    if "(" in text or not text.endswith((":", ".", "!")):
        return False
    first, *others = re.findall(r"[\w-]+", text[_past(_BETWEEN, text, 0) :]) or [""]
    takes_objects = [word in objects for word in others]
    if others and all(takes_objects):
        return False
    near = get_close_matches(first, actions, cutoff=0.75)
    return not near or (len(others) > 2 and not any(takes_objects))


def _no_step(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: this is not a step. Write it as (action argument ...), "
        "or start a comment with ';'."
    )
