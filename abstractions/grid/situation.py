"""A state of the sub-goal problem."""

from __future__ import annotations

from functools import cached_property
from itertools import groupby

from llmguide.abstractions.grid.mechanics import STEP_VERBS, Mechanics
from llmguide.abstractions.grid.names import Subgoal
from llmguide.abstractions.grid.world import LOCKED, NOTHING, World
from llmguide.core import Violation


class Situation:
    """An exact world, which equals another if only the pose, the time or unlocked doors differ.

    `beside` is what the last sub-goal only walked to, so that such a step is not yet a loop.
    `actions` are the env actions of that last sub-goal.
    """

    def __init__(
        self,
        world: World,
        mechanics: Mechanics,
        beside: int = 0,
        actions: tuple[int, ...] = (),
    ) -> None:
        self.world, self.mechanics, self.actions = world, mechanics, actions
        count = int(world["objects"])
        self.held, self.done = int(world["held"]), int(world["done"])
        self.at: list[int] = world["at"][:count].tolist()
        self.states: list[int] = world["state"][:count].tolist()
        self.locked = sum(1 << door for door, state in enumerate(self.states) if state == LOCKED)
        self.locked &= ~mechanics.fixtures | mechanics.gates
        self.hand = 0 if self.held == NOTHING else 1 << self.held
        self.successors: dict[str, Situation | Violation] = {}
        self._key = (self.held, self.done, self.locked, beside, *self.at)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Situation) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def lying(self) -> int:
        """The objects that are on the grid."""
        return sum(1 << thing for thing, cell in enumerate(self.at) if cell != NOTHING)

    @cached_property
    def boxes(self) -> dict[int, int]:
        """The box that each boxed object is in."""
        contents = self.world["content"][: len(self.at)].tolist()
        return {thing: box for box, thing in enumerate(contents) if thing != NOTHING}

    @cached_property
    def clauses(self) -> list[Subgoal]:
        if steps := self.mechanics.steps:
            return [
                Subgoal(STEP_VERBS[verb], *(sum(1 << thing for thing in each) for each in things))
                for verb, *things, _ in steps
            ]
        fields = (self.world[field].tolist() for field in ("verb", "targets", "others"))
        return list(map(Subgoal, *fields))[: self.world["clauses"]]

    @cached_property
    def to_do(self) -> list[list[Subgoal]]:
        """The unfinished clauses, in groups that must be done in order."""
        first = int(self.world["first"])
        groups = [range(first), range(first, len(self.clauses))]
        if steps := self.mechanics.steps:
            starts = [after.bit_length() for after, _ in groupby(step.after for step in steps)]
            groups = list(map(range, starts, [*starts[1:], len(steps)]))
        left = [[self.clauses[k] for k in group if not self.done >> k & 1] for group in groups]
        return [group for group in left if group]
