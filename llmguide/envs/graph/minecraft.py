"""Minecraft: two pieces of wood, and a processor that works once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from llmguide.envs.graph.worlds import LOST, MOVED, WON, Cell, World

_LYING, _CARRIED, _PROCESSED = range(3)
_WOOD = {"a": "oak", "b": "birch"}


class Minecraft(World):
    """The processor W works once, on all the wood that is carried. The shops S and P each use one
    processed piece, for a stick and a plank, and L makes the ladder from those.

    Entering a station without its inputs, or for a second time, ends the episode.
    """

    MAP = (
        "###############",
        "#@...........b#",
        "#.............#",
        "#.....a.......#",
        "#.............#",
        "#.............#",
        "#.............#",
        "#S.P.L..W.....#",
        "#.............#",
        "###############",
    )
    FLAGS = MappingProxyType({"a": 3, "b": 3, "S": 2, "P": 2})
    GOAL = "(has-ladder)"
    WAYS = MappingProxyType(
        {
            "(fetch oak)": "ba",
            "(fetch birch)": "ab",
            "(process oak)": "abW",
            "(process birch)": "abW",
            "(make-stick oak)": "abS",
            "(make-plank birch)": "abP",
            "(make-ladder)": "abL",
        }
    )

    def enter(self, mark: str, target: Cell, move: Cell) -> int:
        flags = self.flags
        wood = [flags[each] for each in _WOOD]
        if mark in _WOOD:
            flags[mark] = flags[mark] or _CARRIED
        elif mark == "W":
            if _PROCESSED in wood or _CARRIED not in wood:
                return LOST
            flags.update((each, _PROCESSED) for each in _WOOD if flags[each])
        elif mark in "SP":
            if flags[mark] or wood.count(_PROCESSED) <= flags["S"] + flags["P"]:
                return LOST
            flags[mark] = 1
        elif mark == "L":
            return WON if flags["S"] and flags["P"] else LOST
        return MOVED

    @classmethod
    def facts(cls, place: Cell, flags: Mapping[str, int]) -> Iterator[str]:
        yield from ("for-stick oak", "for-plank birch")
        for mark, name in _WOOD.items():
            yield f"{('lying', 'carried', 'processed')[flags[mark]]} {name}"
        yield from ["has-stick"] * flags["S"] + ["has-plank"] * flags["P"]
