"""Reads steps out of a model's reply, as models really write them."""

from __future__ import annotations

import re

from llmguide.core import Notated, Problem, State, Violation

MAX_CHARACTERS = 100_000
MAX_STEPS = 500

_THOUGHTS = re.compile(r"<(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_THOUGHTS_END = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_ITEM = re.compile(r"^[ \t>*#]{0,12}(?:(?:step ?)?\d{1,3} ?[.):]|[-•*+] )")
_LABEL = re.compile(r"\b(?:answer|next|next step|next action|action|plan)\**:")
_BREAK = re.compile(r"[;,.!?:]|->|→|=>|\b(?:and|then|so|but|instead|before)\b")
_PURPOSE = re.compile(r"^(?:in order )?to\b|^(?:because|since|once|after|if)\b")


def phrases(text: str, *, cut_off: bool = False) -> list[list[str]]:
    """The lower-case phrases of a reply, in each part that may hold the answer, likeliest first.

    Thoughts are left out, and so is the last phrase of a reply that was cut off.
    """
    text, *unfinished = without_thoughts(text)
    if cut_off and not unfinished:
        ends = [found.end() for found in re.finditer(rf"\n|{_BREAK.pattern}", text)]
        text = text[: ends[-1] if ends else 0]
    lines = text.splitlines()
    parts = [
        *reversed(text.split("```")[1::2]),
        *reversed(_LABEL.split(text)[1:][-1:]),
        text,
    ]
    items = [line for line in lines if _ITEM.match(line)]
    if items:
        parts.insert(len(text.split("```")[1::2]), "\n".join(items))
    return [_split(part) for part in parts]


def without_thoughts(text: str, keep_case: bool = False) -> list[str]:
    """What follows the last thought, and then any thought that never ends."""
    text = _THOUGHTS_END.split((text if keep_case else text.lower()).lstrip("\ufeff"))[-1]
    return _THOUGHTS.split(text[:MAX_CHARACTERS], maxsplit=1)


def _split(text: str) -> list[str]:
    pieces = (
        " ".join(re.sub(r"[*`\"\[\]{}]", " ", piece).split())
        for line in text.splitlines()
        if _ITEM.match(line) or not line.rstrip(" *").endswith(":")
        for piece in _BREAK.split(_ITEM.sub("", line))
    )
    return [piece for piece in pieces if piece and not _PURPOSE.match(piece)]


def read_plan(problem: Problem, state: State, text: str, *, cut_off: bool = False) -> list[str]:
    """The steps that a reply names from `state` on, legal or not. Repeats of a step stay."""
    if isinstance(problem, Notated):
        text, *unfinished = without_thoughts(text)
        whole = text.rpartition(")")[0] + ")" if cut_off and not unfinished else text
        return problem.read_steps(whole)[:MAX_STEPS]
    for part in phrases(text, cut_off=cut_off):
        steps: list[str] = []
        now = state
        for phrase in part:
            action = problem.read(now, phrase) if len(steps) < MAX_STEPS else None
            if action is not None:
                steps.append(action)
                following = problem.apply(now, action)
                now = now if isinstance(following, Violation) else following
        if steps:
            return steps
    return []
