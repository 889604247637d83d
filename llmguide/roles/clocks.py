"""Finds the clocks and step counters in captions, whose ticking is no change of the situation."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

_TIME_OF_DAY = re.compile(r"\b\d{1,2}(?::\d\d)+(?:\s?[ap]\.?m\b)?", re.I)
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_CLAUSE = re.compile(r"[.,;!?](?:\s+|$)|\n")
_TIME = r"(?:tick|second|minute|min|hour|day)s?"
_COUNT = r"(?:(?:time ?)?steps?|turns?|moves?|rounds?|actions?|attempts?|try|tries)"
_SPENT = r"(?:left|remain\w*|taken|used|made|elapsed|passed|so far)"
_BEFORE = re.compile(
    rf"\b(?:{_TIME}|{_COUNT}|time|timer|clock|t)(?: (?:{_SPENT}|is|count\w*|number|says|reads))*"
    r"[\s:=#]*$",
    re.I,
)
_AFTER = re.compile(rf"\s?(?:{_TIME}|o'clock|[ap]m|{_COUNT}(?: ha\w+)? {_SPENT})\b", re.I)
_TAKEN = re.compile(rf"\b(?:taken|took|made|used) #+ {_COUNT}\b", re.I)
_REMEMBERED = 16_384

_Slot = tuple[str, int]
"""Which number: its clause with the numbers left out, and its place among them."""


class Clocks:
    """A clock is a time of day, or a number that has moved the same way at every try so far.

    Such a number must also read as a clock, as in "step 3" or "9 turns left", or else every skill
    must have moved it by the same amount. So "You hold 3 apples" can count up, try after try.
    """

    def __init__(self, skills: Collection[str]) -> None:
        self._skills = len(skills)
        self._moves: dict[_Slot, set[tuple[str, float]]] = {}
        self._no_clocks: set[_Slot] = set()

    def note(self, before: str, skill: str, after: str) -> None:
        """Learn from a try that took at least one step."""
        was = {slot: value for slot, value, _ in _numbers(before)}
        for slot, value, _ in _numbers(after):
            if slot in was and slot not in self._no_clocks:
                moves = self._moves.setdefault(slot, set())
                moves.add((skill, round(value - was[slot], 9)))
                if not (all(by > 0 for _, by in moves) or all(by < 0 for _, by in moves)):
                    self._no_clocks.add(slot)

    def timeless(self, caption: str) -> tuple[str | float, ...]:
        """It is equal for two captions that differ only in their clocks."""
        kept = (v for slot, v, worded in _numbers(caption) if not self._is_clock(slot, worded))
        return _words(caption), *kept

    def _is_clock(self, slot: _Slot, worded: bool) -> bool:
        moves = self._moves.get(slot, set())
        steady = len(moves) == self._skills > 1 and len({by for _, by in moves}) == 1
        return (worded or steady) and slot not in self._no_clocks


def _clauses(caption: str) -> list[str]:
    return _CLAUSE.split(_TIME_OF_DAY.sub("#", caption))


@lru_cache(_REMEMBERED)
def _words(caption: str) -> str:
    return "\n".join(map(_blanked, _clauses(caption)))


def _blanked(clause: str) -> str:
    """Without its numbers, or the plurals that go with them."""
    return re.sub(r"(# \w+)s\b", r"\1", _NUMBER.sub("#", clause))


@lru_cache(_REMEMBERED)
def _numbers(caption: str) -> list[tuple[_Slot, float, bool]]:
    """Each number's slot and value, and whether the words beside it are those of a clock."""
    numbers = []
    for clause in _clauses(caption):
        blank = _blanked(clause)
        for place, found in enumerate(_NUMBER.finditer(clause)):
            before, after = clause[: found.start()], clause[found.end() :]
            worded = _BEFORE.search(before) or _AFTER.match(after)
            worded = worded or _TAKEN.search(f"{before}#{after}")
            numbers.append(((blank, place), float(found[0]), bool(worded)))
    return numbers
