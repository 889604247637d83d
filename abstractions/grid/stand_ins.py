"""Shows a level with declared rules to the reader as one of minigrid's own objects alone."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable, Iterator

from minigrid.core.world_object import Ball, Door, Floor, Goal, Key, Lava, Wall, WorldObj

from llmguide.abstractions.grid.mechanics import STEP_VERBS, NumberedSwitch, OwnMechanics
from llmguide.abstractions.grid.missions import Clause, Mission, ObjectSet
from llmguide.abstractions.grid.progress import (
    Cell,
    DeclaredRules,
    GoalStep,
    Thing,
    has_stock_toggle,
    is_door,
    is_passable,
    is_plain_box,
)
from llmguide.abstractions.grid.world import (
    DROP,
    FORWARD,
    GO_TO,
    GOAL_RULES,
    KINDS,
    MAX_CLAUSES,
    OPEN,
    TOGGLE,
)

_WALL, _FLOOR, _LAVA = Wall(), Floor(), Lava()
_STOCK_TYPES = (*KINDS.values(), "wall", "floor", "lava")


def noun_of(thing: WorldObj | None) -> str:
    """Its type, or the name of its class if it borrows one of minigrid's types."""
    if thing is None:
        return "spot"
    borrows = thing.type in _STOCK_TYPES and not _is_stock(thing)
    name = type(thing).__name__ if borrows else thing.type
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return " ".join(words).removeprefix(f"{thing.color} ")


def _is_stock(thing: WorldObj) -> bool:
    return type(thing).__module__.startswith("minigrid.")


class StandIns:
    """What is carried is a ball, a cell that the rules name is a door, and the rest is terrain."""

    def __init__(self, rules: DeclaredRules) -> None:
        self.rules, self._grid = rules, rules.grid
        self._switches = {wiring.switch for wiring in rules.wirings}
        self._gates = {gate for each in rules.wirings for gate in (*each.opens, *each.unlocks)}
        in_steps = {thing for step in rules.steps for thing in step.targets | step.others}
        named = self._switches | self._gates | in_steps
        self._first = {cell: self._grid.get(*cell) for cell in named if isinstance(cell, tuple)}
        self._doors = {cell for cell, each in self._first.items() if is_door(each)} - self._switches
        # These start closed with no lock, so it must be the switch that holds them shut.
        self._sealed = {
            gate
            for wiring in rules.wirings
            for gate in self._doors.intersection(wiring.opens)
            if not (self._first[gate].is_open or self._first[gate].is_locked)
        }
        self._fixed = {cell: self._for_cell(cell) for cell in self._first}
        self._others: dict[WorldObj, WorldObj] = {}
        self._changing: list[WorldObj] = []

    def _for_cell(self, cell: Cell) -> WorldObj:
        first, steps = self._first[cell], self.rules.steps
        last = (1 << len(steps) - 1) - 1 if steps else 0
        on_the_way = any(s.verb == "go to" and s.after != last and cell in s.targets for s in steps)
        if first is not None and first.type == "goal" and not on_the_way:
            return Goal(first.color)
        return Door(first.color if first else "grey")

    def known(self, thing: Thing) -> WorldObj | None:
        """The numbered object for a cell that the rules name, or for an object met so far."""
        if isinstance(thing, tuple):
            return self._fixed[thing]
        placed = (self._fixed[cell] for cell, first in self._first.items() if first is thing)
        return self._others.get(thing) or next(placed, None)

    def of(self, thing: Thing) -> WorldObj:
        return self.known(thing) or self._others.setdefault(thing, self._for_object(thing))

    def _for_object(self, thing: WorldObj) -> WorldObj:
        if is_door(thing):
            return Door(thing.color)
        if thing.type == "goal":
            return Goal(thing.color)
        if is_plain_box(thing) and thing not in self._switches:
            box = WorldObj("box", thing.color)
            box.contains = thing.contains
            return box
        return Key(thing.color) if isinstance(thing, Key) else Ball(thing.color)

    def objects(self) -> list[WorldObj]:
        """Those of the level that have a numbered stand-in."""
        return [*self._others, *filter(None, self._first.values())]

    def cells(self) -> list[WorldObj | None]:
        """The grid as it is now."""
        grid = self._grid
        self._changing = [
            each for each in filter(None, grid.grid) if is_door(each) or not _is_stock(each)
        ]
        return [self._shown(cell, thing) for cell, thing in self._places()]

    def _places(self) -> Iterator[tuple[Cell, WorldObj | None]]:
        width = self._grid.width
        return (((at % width, at // width), each) for at, each in enumerate(self._grid.grid))

    def states(self) -> list[tuple[bool, bool]]:
        """What can change in `cells` while every object stays where it is."""
        return [(each.can_overlap(), getattr(each, "is_locked", False)) for each in self._changing]

    def _shown(self, cell: Cell, thing: WorldObj | None) -> WorldObj | None:
        avoided = cell in self.rules.avoided or thing in self.rules.avoided
        if thing is not None and thing.can_pickup():
            return _LAVA if avoided else self.of(thing)
        if cell in self._fixed:
            shown = self._fixed[cell]
        elif avoided or (thing is not None and thing.type == "lava"):
            return _LAVA
        elif thing is None:
            return None
        elif is_door(thing) or thing.type == "goal":
            shown = self.of(thing)
        else:
            return _FLOOR if thing.can_overlap() else _WALL
        if isinstance(shown, Door):
            lasts = avoided and thing is not None and thing is self._first.get(cell)
            shown.is_open = is_passable(thing) and not lasts
            by_hand = is_door(thing) and cell not in self._sealed and cell not in self._switches
            shown.is_locked = thing.is_locked if thing and by_hand else not shown.is_open
        return shown

    def mission(self) -> Mission:
        """The kernels get no rule to check, and the first steps only to choose where to drop."""
        clauses = [
            Clause(STEP_VERBS[verb], ObjectSet(list(targets)), ObjectSet(list(others)))
            for verb, targets, others, _ in self.rules.steps[:MAX_CLAUSES]
        ]
        return Mission(GOAL_RULES, clauses)

    def _object(self, thing: Thing) -> WorldObj | None:
        return self._first[thing] if isinstance(thing, tuple) else thing

    def phrases(self, number: Callable[[Thing], int]) -> dict[int, str]:
        """What to call any one of several things that a step accepts."""
        phrases: dict[int, str] = {}
        for things in (part for step in self.rules.steps for part in (step.targets, step.others)):
            mask = sum({1 << number(thing) for thing in things})
            if mask.bit_count() < 2 or mask in phrases:
                continue
            objects = [self._object(thing) for thing in things]
            nouns = {"door" if is_door(each) else noun_of(each) for each in objects}
            colours = {each.color if each else "" for each in objects}
            colour = colours.pop() if len(colours) == 1 else ""
            words = f"{colour} {nouns.pop() if len(nouns) == 1 else 'target'}".strip()
            phrase = f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
            taken = phrase in phrases.values()
            phrases[mask] = f"{phrase} of set {len(phrases) + 1}" if taken else phrase
        return phrases

    def mechanics(self, number: Callable[[Thing], int]) -> OwnMechanics:
        """`number` gives a thing's number in the `World`, which has been read from `cells`."""

        def mask(things: Iterable[Thing]) -> int:
            return sum({1 << number(thing) for thing in things})

        def numbers(things: Iterable[Thing]) -> frozenset[int]:
            return frozenset(sorted(map(number, things)))  # Sorted, for a lasting fingerprint.

        def targets(verb: str) -> set[Thing]:
            return {thing for step in rules.steps if step.verb == verb for thing in step.targets}

        rules, first = self.rules, self._first
        doors = {cell for cell, shown in self._fixed.items() if isinstance(shown, Door)}
        fixtures = doors - self._doors
        balls = [each for each, shown in self._others.items() if isinstance(shown, Ball)]
        keyless = {cell for cell in self._gates & self._doors if not has_stock_toggle(first[cell])}
        keyless |= self._sealed
        steps = tuple(
            GoalStep(step.verb, numbers(step.targets), numbers(step.others), step.after)
            for step in rules.steps
        )
        sprites: dict[int | Cell, WorldObj] = {number(each): copy.copy(each) for each in balls}
        for cell, each in self._places():
            if each is None or each.can_pickup() or (is_door(each) and cell not in fixtures):
                continue
            if cell in fixtures or type(each) is not Wall or each.color != "grey":
                sprites[cell] = copy.copy(each)
        return OwnMechanics(
            steps,
            tuple(
                NumberedSwitch(GO_TO if stepped else OPEN, mask([own]), mask(opens), mask(unlocks))
                for own, stepped, opens, unlocks in rules.wirings
            ),
            dict(
                sorted((number(each), noun_of(self._object(each))) for each in (*fixtures, *balls))
            ),
            fixtures=mask(fixtures),
            gates=mask(self._gates),
            keyless=mask(keyless | (fixtures & self._gates)),
            deadly=mask(
                c
                for c in self._gates
                if c in rules.avoided or getattr(first[c], "type", "") == "lava"
            ),
            toggled=mask(targets("toggle") | {w.switch for w in rules.wirings if not w.stepped}),
            trodden=mask(cell for cell in fixtures - self._gates if is_passable(first[cell])),
            kept=mask(targets("hold")),
            untold={
                TOGGLE: mask(keyless),
                DROP: mask(fixtures | self._gates),
                FORWARD: mask(
                    each for each in self._others if each.can_pickup() and each.can_overlap()
                ),
            },
            sprites=sprites,
        )
