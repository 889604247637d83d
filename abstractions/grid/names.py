"""Sub-goals, and the phrases that stand for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from llmguide.abstractions.grid.colours import colour_name
from llmguide.abstractions.grid.mechanics import Mechanics
from llmguide.abstractions.grid.world import (
    GO_TO,
    GOAL,
    KINDS,
    LET_GO,
    OPEN,
    PICK_UP,
    PUT,
    World,
)
from llmguide.core import Violation

VERBS = {GO_TO: "go to", PICK_UP: "pick up", OPEN: "open", PUT: "put", LET_GO: "drop"}
OWN_VERBS = {GO_TO: "step on", OPEN: "toggle"}
"""What the same verbs are called, when done to a level's own things."""

NEXT_TO = " next to "


class Subgoal(NamedTuple):
    """Do `verb` to any one of `targets`. A target is put next to any one of `others`."""

    verb: int
    targets: int
    others: int = 0

    def serves(self, clause: Subgoal) -> bool:
        same_place = clause.verb != PUT or self.others & clause.others
        return bool(self.verb == clause.verb and self.targets & clause.targets and same_place)


class ObjectNames:
    """A lasting name for each object of a level, and for each set that its mission accepts.

    Objects that look alike are numbered in reading order: "red ball 1", "red ball 2".
    """

    def __init__(self, world: World, phrases: Mapping[int, str], mechanics: Mechanics) -> None:
        count = int(world["objects"])
        self.kinds: list[int] = world["kind"][:count].tolist()
        self.colours: list[int] = world["colour"][:count].tolist()
        self.nouns = [mechanics.nouns.get(n) or KINDS[kind] for n, kind in enumerate(self.kinds)]
        self.own = {GO_TO: mechanics.trodden, OPEN: mechanics.toggled}
        self._verbs = [*VERBS.items(), *(OWN_VERBS.items() if any(self.own.values()) else ())]
        looks = [
            noun if kind == GOAL or noun == "spot" else f"{colour_name(colour)} {noun}"
            for kind, noun, colour in zip(self.kinds, self.nouns, self.colours, strict=True)
        ]
        self.of: dict[int, str] = {0: "nothing"}
        met: Counter[str] = Counter()
        for thing, look in enumerate(looks):
            met[look] += 1
            self.of[1 << thing] = f"the {look}" if looks.count(look) == 1 else f"{look} {met[look]}"
        self.of.update(phrases)
        self.sets = tuple(phrases)
        self.masks = {name: mask for mask, name in self.of.items() if mask}

    def phrase(self, goal: Subgoal) -> str:
        verbs = OWN_VERBS if goal.targets & self.own.get(goal.verb, 0) else VERBS
        phrase = f"{verbs[goal.verb]} {self.of[goal.targets]}"
        return phrase + NEXT_TO + self.of[goal.others] if goal.verb == PUT else phrase

    def subgoal(self, phrase: str) -> Subgoal | Violation:
        """The inverse of `phrase`."""
        for verb, words in self._verbs:
            if phrase.startswith(words + " "):
                names = phrase[len(words) + 1 :].split(NEXT_TO)
                if len(names) != (2 if verb == PUT else 1):
                    break
                for name in names:
                    if name not in self.masks:
                        return Violation(f"there is no {name.removeprefix('the ')} here")
                return Subgoal(verb, *(self.masks[name] for name in names))
        own = "".join(f", {words} X" for _, words in self._verbs[len(VERBS) :])
        return Violation(
            f"a step is one of: go to X, pick up X, drop X, open X, put X next to Y{own}"
        )
