"""Household: two locks, a decoy key, a charging dock and a one-way door."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from llmguide.envs.graph.worlds import BLOCKED, LOST, MOVED, RIGHT, WON, Cell, World

_KEYS = {"a": 1, "b": 2, "x": 3}
_NAMES = ("", "red-key", "blue-key", "rusty-key")


class Household(World):
    """Key a opens lock A from the west, and b opens B. No key can be dropped, and x opens nothing.

    The dock C is fatal until both locks are open, and so is the goal G until the dock has charged.
    """

    MAP = (
        "###############",
        "#.a.#C..#..#.G#",
        "#...#......#..#",
        "#...#...#..#..#",
        "#b..#...####..#",
        "#...#......#..#",
        "#x..#...#..#..#",
        "#...##.##..#..#",
        "#...#...#..#..#",
        "#..@A...####..#",
        "#...#...B..#..#",
        "#...##.##..#..#",
        "#...#...#..>..#",
        "#...#...#..#..#",
        "###############",
    )
    FLAGS = MappingProxyType({"held": 4, "A": 2, "B": 2, "charged": 2})
    GOAL = "(finished)"
    WAYS = MappingProxyType(
        {
            "(take red-key)": "a",
            "(take blue-key)": "ABab",
            "(take rusty-key)": "ABabx",
            "(unlock-first red-door red-key)": "abA",
            "(unlock-second blue-door blue-key red-door)": "abAB",
            "(charge red-door)": "abABC",
            "(finish blue-door)": "abABC>G",
        }
    )

    def enter(self, mark: str, target: Cell, move: Cell) -> int:
        flags = self.flags
        if mark in _KEYS and not flags.get(mark.upper()) and flags["held"] != _KEYS[mark]:
            if flags["held"]:
                return BLOCKED
            flags["held"] = _KEYS[mark]
        elif mark in "AB" and not flags[mark]:
            if move == RIGHT and flags["held"] == _KEYS[mark.lower()]:
                flags[mark], flags["held"] = 1, 0
            return BLOCKED
        elif mark == ">":
            if move == RIGHT:
                self.place = target[0], target[1] + 1
            return BLOCKED
        elif mark == "C":
            if not (flags["A"] and flags["B"]):
                return LOST
            flags["charged"] = 1
        elif mark == "G":
            return WON if flags["charged"] else LOST
        return MOVED

    @classmethod
    def facts(cls, place: Cell, flags: Mapping[str, int]) -> Iterator[str]:
        yield from ("fits red-key red-door", "fits blue-key blue-door")
        yield from ("first red-door", "second blue-door")
        yield f"holding {_NAMES[flags['held']]}" if flags["held"] else "hands-free"
        for mark, key in _KEYS.items():
            if flags["held"] != key and not flags.get(mark.upper()):
                yield f"lying {_NAMES[key]}"
        yield from (
            f"open {door}" for m, door in (("A", "red-door"), ("B", "blue-door")) if flags[m]
        )
        yield from ["charged"] * flags["charged"]
