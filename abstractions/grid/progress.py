"""A level's declared rules, and how far a live episode has got through their goal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from llmguide.abstractions.grid.world import PICKUP, TOGGLE

if TYPE_CHECKING:
    from minigrid.core.grid import Grid
    from minigrid.core.world_object import WorldObj
    from minigrid.minigrid_env import MiniGridEnv

MAX_STEPS = 30
"""A `World` has a bit for each."""

Cell = tuple[int, int]

Thing = Any
"""An object that can be carried, or else a `Cell`, whose object the level is free to replace."""


class GoalStep(NamedTuple):
    """`after` has a bit for each step that must be done first."""

    verb: str
    targets: frozenset[Thing]
    others: frozenset[Thing]
    after: int


class Wiring(NamedTuple):
    """What one switch does. The things that it opens or unlocks are its *gates*."""

    switch: Thing
    stepped: bool
    opens: tuple[Thing, ...]
    unlocks: tuple[Thing, ...]


def advanced(
    steps: Sequence[GoalStep],
    done: int,
    happened: Callable[[GoalStep], object],
    held: Thing,
) -> int:
    """The bits of the steps that are done after one more action. Only a "hold" can be undone."""
    before = done
    for index, step in enumerate(steps):
        if step.verb == "hold" and held not in step.targets:
            done &= ~(1 << index)
        elif before & step.after == step.after and happened(step):
            done |= 1 << index
    return done


def is_door(thing: WorldObj | None) -> bool:
    return hasattr(thing, "is_open") and hasattr(thing, "is_locked")


def has_stock_toggle(thing: WorldObj) -> bool:
    return getattr(thing.toggle, "__module__", "").startswith("minigrid.")


def is_plain_box(thing: WorldObj | None) -> bool:
    stock = thing is not None and has_stock_toggle(thing)
    return stock and any(kind.__name__ == "Box" for kind in type(thing).__mro__)


def is_passable(thing: WorldObj | None) -> bool:
    return thing is None or (bool(thing.can_overlap()) and thing.type != "lava")


@dataclass
class DeclaredRules:
    """One episode's. `done` has a bit for each step, and the goal was met at the step `met_at`."""

    grid: Grid
    steps: tuple[GoalStep, ...]
    wirings: tuple[Wiring, ...]
    avoided: frozenset[Thing]
    done: int = 0
    met_at: int = -1

    def __post_init__(self) -> None:
        self._doors = self._cells("open")
        self._trodden = {
            cell
            for cell in self._cells("go to")
            if is_passable(self._at(cell)) and not is_door(self._at(cell))
        }

    def _cells(self, verb: str) -> set[Cell]:
        named = (thing for step in self.steps if step.verb == verb for thing in step.targets)
        return {thing for thing in named if isinstance(thing, tuple)}

    def _at(self, cell: Cell) -> WorldObj | None:
        inside = 0 <= cell[0] < self.grid.width and 0 <= cell[1] < self.grid.height
        return self.grid.get(*cell) if inside else None

    def watch(self, level: MiniGridEnv, action: Any, step: Callable[[Any], Any]) -> Any:
        """Take a step of the level, and note which steps of the goal it does."""
        front, held = _places(level)[1], level.carrying
        faced = self._at(front)
        shut = [cell for cell in self._doors if not is_passable(self._at(cell))]
        result = step(action)
        gone = {faced} if self._at(front) is not faced else set()
        under, ahead = _places(level)
        reached = {under, self._at(under)}
        if ahead not in self._trodden and getattr(self._at(ahead), "type", "") != "goal":
            reached |= {ahead, self._at(ahead)}
        taken = {level.carrying} - {held} | (gone if action == PICKUP else set())
        opened = {cell for cell in shut if is_passable(self._at(cell))}
        deeds: dict[str, set[Thing]] = {
            "go to": reached,
            "pick up": taken,
            "hold": taken,
            "open": opened | (gone if action == TOGGLE else set()),
            "toggle": {front, faced} if action == TOGGLE else set(),
            "put": {held} if self._at(front) is held else set(),
        }

        def happened(goal: GoalStep) -> bool:
            if goal.targets.isdisjoint(deeds[goal.verb]):
                return False
            x, y = front
            around = ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1))
            return not goal.others or any({cell, self._at(cell)} & goal.others for cell in around)

        before, self.done = self.done, advanced(self.steps, self.done, happened, level.carrying)
        if before != self.done == (1 << len(self.steps)) - 1:
            self.met_at = level.step_count
        return result


def _places(level: MiniGridEnv) -> tuple[Cell, Cell]:
    """The agent's cell, and the one that it faces."""
    x, y = map(int, level.agent_pos)
    dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[level.agent_dir]
    return (x, y), (x + dx, y + dy)


class _WatchedStep:
    """Stands in for one level's `step`, since a toggle need not leave a trace in the grid."""

    def __init__(self, level: MiniGridEnv, rules: DeclaredRules) -> None:
        self._level, self._own, self.rules = level, vars(level).get("step"), rules

    def __call__(self, action: Any) -> Any:
        rules = rules_of(self._level)
        if rules is None or not rules.steps:
            return self._step(action)
        return rules.watch(self._level, action, self._step)

    def _step(self, action: Any) -> Any:
        return self._own(action) if self._own else type(self._level).step(self._level, action)


def follow(level: MiniGridEnv, rules: DeclaredRules) -> None:
    if "_llmguide_watch" not in vars(level):
        level.step = level._llmguide_watch = _WatchedStep(level, rules)
    level._llmguide_watch.rules = rules


def rules_of(level: MiniGridEnv) -> DeclaredRules | None:
    """What the level has declared for the grid that it now has."""
    watch = vars(level).get("_llmguide_watch")
    if watch is None or watch.rules.grid is not level.grid:
        return None
    if not level.step_count:  # A level may keep one grid for all its episodes.
        watch.rules.done, watch.rules.met_at = 0, -1
    return watch.rules
