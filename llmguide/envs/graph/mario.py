"""Mario: two keys below, a tube that only goes down, and a ladder that bears one climb."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from llmguide.envs.graph.worlds import BLOCKED, LOST, MOVED, UP, WON, Cell, World

_RUNGS = {row: f"rung{row}" for row in range(2, 6)}


class Mario(World):
    """A rung of the ladder H breaks once it is left. Stepping onto the ladder and straight back off
    ends the episode, and so does reaching the door D without both keys, k and h."""

    MAP = (
        "###########",
        "#@...^...D#",
        "#####H#T###",
        "#####H#T###",
        "#####H#T###",
        "#k#h#H#T###",
        "#......v..#",
        "###########",
    )
    FLAGS = MappingProxyType({"k": 2, "h": 2, **dict.fromkeys(_RUNGS.values(), 2)})
    GOAL = "(door-open)"
    WAYS = MappingProxyType(
        {
            "(go-down-tube)": "^Tv",
            "(take key)": "vk",
            "(take hidden-key)": "vh",
            "(climb-ladder)": "vH^",
            "(open-door)": "^D",
        }
    )

    def enter(self, mark: str, target: Cell, move: Cell) -> int:
        flags, (row, column) = self.flags, self.place
        here = self.MAP[row][column]
        if (move == UP and "T" in (here, mark)) or (mark == "H" and flags[_RUNGS[target[0]]]):
            return BLOCKED
        if here == "H":
            flags[_RUNGS[row]] = 1
            if mark != "H" and not all(map(flags.get, _RUNGS.values())):
                return LOST
        if mark in "kh":
            flags[mark] = 1
        if mark == "D":
            return WON if flags["k"] and flags["h"] else LOST
        return MOVED

    @classmethod
    def facts(cls, place: Cell, flags: Mapping[str, int]) -> Iterator[str]:
        row, mark = place[0], cls.MAP[place[0]][place[1]]
        descending = mark == "T" or (
            mark == "H" and (flags["rung2"] or (row == 2 and not flags["rung3"]))
        )
        yield "upstairs" if row == 1 or descending else "downstairs"
        for flag, key in (("k", "key"), ("h", "hidden-key")):
            yield f"{'holding' if flags[flag] else 'lying'} {key}"
