"""How a user's own level declares its goal and its switches. It imports nothing slow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal

import numpy as np

from llmguide.abstractions.grid.progress import (
    MAX_STEPS,
    DeclaredRules,
    GoalStep,
    Thing,
    Wiring,
    follow,
    is_door,
    is_passable,
    is_plain_box,
)
from llmguide.core import InputError

if TYPE_CHECKING:
    from minigrid.minigrid_env import MiniGridEnv

_VERBS = ("go to", "pick up", "hold", "open", "toggle", "put")


@dataclass(frozen=True)
class Switch:
    """An object of a grid level that clears the way elsewhere. Pass it to `declare_rules`.

    Args:
        thing: The lever, button or pressure plate.
        opens: The doors that it opens, and the walls or other obstacles that it removes.
        unlocks: The doors that it unlocks and leaves closed.
        by: "toggle" or "step". Left out, it is "step" if the agent can walk over `thing`.
    """

    thing: object
    _: KW_ONLY
    opens: object = ()
    unlocks: object = ()
    by: Literal["toggle", "step"] | None = None


def declare_rules(
    level: MiniGridEnv,
    *,
    goal: Sequence[object] | None = None,
    switches: Switch | Sequence[Switch] = (),
    avoid: object = (),
) -> None:
    """Tell llmguide what a MiniGrid level of your own does. Call it at the end of `_gen_grid`.

    It holds for one episode, and changes nothing that the level does. Any other object of your own
    is then read by its `can_overlap` and `can_pickup`. Name an object by itself, by its cell as
    `(x, y)` or by its class, or name several in a list.

    Args:
        level: The level, which is `self` in `_gen_grid`.
        goal: A step, or a list of steps to do in order. A step is `("go to", x)`, `("pick up", x)`,
            `("hold", x)`, `("open", x)`, `("toggle", x)` or `("put", x, y)`. The steps of an inner
            list can be done in any order. Left out, it is the goal square or the parent's mission.
        switches: A `Switch` for each object that opens something.
        avoid: What the agent must not step on, besides lava.
    """
    bare = getattr(level, "unwrapped", None)
    if bare is None or not hasattr(bare, "put_obj"):
        raise InputError(f"declare_rules takes a MiniGrid level first, not {level!r:.100}.")
    listed = switches if isinstance(switches, list | tuple) else [switches]
    finder = _Finder(bare)
    wirings = tuple(wiring for switch in listed for wiring in finder.wirings(switch))
    finder.gates = {gate for wiring in wirings for gate in wiring.opens}
    steps = () if goal is None else tuple(finder.steps(goal))
    needed = {thing for step in steps for thing in step.targets | step.others}
    avoided = frozenset(finder.find(avoid)) - needed - {wiring.switch for wiring in wirings}
    follow(bare, DeclaredRules(bare.grid, steps, wirings, avoided))


class _Finder:
    """Looks up in the grid what the arguments name, and checks that it can play its part."""

    def __init__(self, level: MiniGridEnv) -> None:
        self._grid, self._name = level.grid, type(level).__name__
        self.gates: set[Thing] = set()
        self._places: list[tuple[object, Thing]] = []
        for index, each in enumerate([*level.grid.grid, level.carrying]):
            on_grid, self._placed = index < len(level.grid.grid), len(self._places)
            while each is not None:
                fixed = on_grid and not each.can_pickup()
                self._places.append(
                    (each, divmod(index, self._grid.width)[::-1] if fixed else each)
                )
                each, on_grid = each.contains, False

    def _refusal(self, what: str) -> InputError:
        return InputError(f"In the declare_rules of {self._name}, {what}.")

    def _object(self, thing: Thing) -> Thing:
        return self._grid.get(*thing) if isinstance(thing, tuple) else thing

    def _words(self, thing: Thing) -> str:
        found = self._object(thing)
        return f"the empty cell {thing}" if found is None else f"the {found.color} {found.type}"

    def find(self, given: object) -> list[Thing]:
        if isinstance(given, type):
            # During `_gen_grid`, the agent still carries what it had in the last episode.
            placed = self._places[: self._placed]
            return [thing for each, thing in placed if isinstance(each, given)]
        if isinstance(given, list | tuple | set | frozenset | np.ndarray):
            parts = list(given)
            if len(parts) == 2 and all(isinstance(part, Integral) for part in parts):
                return [self._at(int(parts[0]), int(parts[1]))]
            return list(dict.fromkeys(thing for part in parts for thing in self.find(part)))
        if not hasattr(given, "can_overlap"):
            raise self._refusal(f"{given!r:.100} is not an object, a class or a cell (x, y)")
        if not (found := [thing for each, thing in self._places if each is given]):
            raise self._refusal(
                f"{self._words(given)} is not in the grid. Call it at the end of _gen_grid, with "
                "the objects that this episode has placed"
            )
        return found

    def _at(self, x: int, y: int) -> Thing:
        if not (0 <= x < self._grid.width and 0 <= y < self._grid.height):
            raise self._refusal(f"the cell {x, y} is outside the grid")
        found = self._grid.get(x, y)
        return found if found is not None and found.can_pickup() else (x, y)

    def _some(self, given: object) -> list[Thing]:
        if not (things := self.find(given)):
            raise self._refusal(f"{given!r:.100} names nothing that is in the grid")
        for thing in things:
            if not (isinstance(thing, tuple) or thing.can_pickup() or thing.type == "goal"):
                raise self._refusal(f"{self._words(thing)} cannot be moved, and is in a box")
        return things

    def steps(self, goal: object) -> Iterator[GoalStep]:
        groups = [_parts(group) for group in _parts(goal)]
        if not groups or not all(groups):
            raise self._refusal("the goal has no steps. Leave it out to keep the level's own")
        if sum(map(len, groups)) > MAX_STEPS:
            raise self._refusal(f"the goal has over {MAX_STEPS} steps, which is the limit")
        earlier = 0
        for group in groups:
            yield from (self._step(step, (1 << earlier) - 1) for step in group)
            earlier += len(group)

    def _step(self, step: object, after: int) -> GoalStep:
        verb, *named = step if isinstance(step, list | tuple) and step else [None]
        verb = verb.strip().lower() if isinstance(verb, str) else None
        if verb not in _VERBS or len(named) != 1 + (verb == "put"):
            forms = ", ".join(f'("{each}", x)' for each in _VERBS[:-1])
            raise self._refusal(f'{step!r:.100} is not a step. Use {forms} or ("put", x, y)')
        targets = self._some(named[0])
        objects = [self._object(thing) for thing in targets]
        opening = [is_door(each) or is_plain_box(each) for each in objects]
        if verb == "toggle" and all(opening):
            verb = "open"
        for thing, each, opens in zip(targets, objects, opening, strict=True):
            if verb in ("pick up", "hold", "put") and not (each and each.can_pickup()):
                raise self._refusal(f"{self._words(thing)} cannot be picked up")
            if verb == "open" and not (opens or thing in self.gates):
                raise self._refusal(f'{self._words(thing)} is no door or plain box. Use "toggle"')
            if verb == "toggle" and (opens or each is None):
                raise self._refusal(f'"toggle" cannot take {self._words(thing)} here')
        others = self._some(named[1]) if verb == "put" else []
        return GoalStep(verb, frozenset(targets), frozenset(others), after)

    def wirings(self, switch: object) -> Iterator[Wiring]:
        if not isinstance(switch, Switch):
            raise self._refusal(f"switches takes Switch(lever, opens=door), not {switch!r:.100}")
        if switch.by not in (None, "toggle", "step"):
            raise self._refusal(f'by must be "toggle" or "step", not {switch.by!r:.100}')
        opens, unlocks = self.find(switch.opens), self.find(switch.unlocks)
        if not (opens or unlocks):
            raise self._refusal('a Switch needs opens= or unlocks=. A goal can "toggle" any object')
        for gate in (*opens, *unlocks):
            if not isinstance(gate, tuple) or self._object(gate) is None:
                raise self._refusal(f"{self._words(gate)} is no door, wall or fixed obstacle")
            if gate in unlocks and not is_door(self._object(gate)):
                raise self._refusal(f"{self._words(gate)} is no door to unlock. Use opens=")
        for thing in self._some(switch.thing):
            walkable = isinstance(thing, tuple) and is_passable(self._object(thing))
            stepped = switch.by == "step" if switch.by else walkable
            if stepped and not walkable:
                raise self._refusal(f"{self._words(thing)} cannot be stepped on")
            yield Wiring(thing, stepped, tuple(opens), tuple(unlocks))


def _parts(given: object) -> Sequence[object]:
    """What a list holds, or else one step by itself."""
    several = isinstance(given, list | tuple) and not (given and isinstance(given[0], str))
    return given if several else [given]  # type: ignore[return-value]
