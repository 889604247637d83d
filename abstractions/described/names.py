"""The names of a task's variables, and where each value lies in a row of numbers."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from llmguide.core import InputError

MAX_VARIABLES, MAX_POINTS, MAX_COORDINATES = 1024, 32, 8
MAX_NAME, MAX_SENTENCE = 100, 1000
GOAL = 0
"""The number of a flag that no user names: whether the task is done."""

_FILLERS = {*re.findall(r"\w+", "a an and as at by for from in is it of on or the to with")}
_ENDING = re.compile(r"(?<=...)(ies|ing|ed|es|s|e|y)$")


@dataclass(frozen=True)
class Layout:
    """One state is a row: its *features*, their highest values in the episode, and the points.

    Each variable gives two features. Feature i is the value of variable i, and feature `size` + i
    is minus that value, so that a fall is a rise too. A point's value is whether it is in sight.

    Attributes:
        names: Those of the variables 1, 2 and so on.
        points: The numbers of the variables that are points.
        axes: The room that each point has in a row. What it does not use is NaN.
    """

    names: tuple[str, ...]
    points: tuple[int, ...] = ()
    axes: int = 0

    @cached_property
    def size(self) -> int:
        return len(self.names) + 1

    @property
    def width(self) -> int:
        return 4 * self.size + len(self.points) * self.axes

    def name(self, feature: int) -> str:
        return self.names[feature % self.size - 1]

    def point_name(self, point: int) -> str:
        return self.name(self.points[point])

    def coordinates(self, point: int) -> int:
        """Where those of a point begin in a row."""
        return 4 * self.size + point * self.axes


def check_names(names: Sequence[object]) -> None:
    if not 1 <= len(names) <= MAX_VARIABLES:
        raise InputError(
            f"FromDescription takes 1 to {MAX_VARIABLES:,} variables, not {len(names):,}. Name "
            "those that might matter to the task."
        )
    for name in names:
        if not (isinstance(name, str) and name.strip() and len(name) <= MAX_NAME):
            raise InputError(
                f"A variable's name must be a text of 1 to {MAX_NAME} characters, not "
                f"{name!r:.120}."
            )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} variables are named {name!r}. Give each a name of its own.")


def words_of(text: str) -> list[str]:
    """`hasKey`, `has_key` and `Has key` give the same."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def check_fit(sentence: str, names: Sequence[str]) -> None:
    """That the sentence shares a word with some name. Else they are likely of different tasks."""
    said = set(words_of(sentence)) - _FILLERS
    known = {word for name in names for word in words_of(name)} - _FILLERS
    if any(_is_same_word(one, other) for one in said for other in known):
        return

    def likeness(name: str) -> float:
        pairs = ((one, other) for one in said for other in words_of(name))
        return max(
            (difflib.SequenceMatcher(None, *pair).quick_ratio() for pair in pairs), default=0
        )

    nearest = ", ".join(map(repr, sorted(names, key=likeness, reverse=True)[:5]))
    raise InputError(
        f"The sentence {sentence!r:.200} fits no variable, since it shares no word with their "
        f"names. The nearest are {nearest}. Use a word of one of the names in the sentence, or "
        "name a variable after the goal."
    )


def _is_same_word(one: str, other: str) -> bool:
    """But for an ending, as in "bake" and "baking". Some scripts put no space between words."""
    short, long = sorted((_ENDING.sub("", word) for word in (one, other)), key=len)
    if short == long or not short.isascii():
        return short in long
    return len(short) >= 3 and long.startswith(short) and len(long) - len(short) <= 2
