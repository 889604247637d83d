"""What stands between the agent and its mission: as facts for a model, and as rules of thumb."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from llmguide.abstractions.grid.names import ObjectNames, Subgoal
from llmguide.abstractions.grid.routes import FAR
from llmguide.abstractions.grid.situation import Situation
from llmguide.abstractions.grid.walks import in_the_way
from llmguide.abstractions.grid.world import DOOR, GO_TO, KEY, LET_GO, OPEN, PICK_UP, PUT, members


class Approach(NamedTuple):
    """A way to a sub-goal: its cost, the object that it ends at, and those that block it."""

    cost: int
    end: int
    obstacles: list[int]


class ObstacleSurvey:
    """Finds what blocks each sub-goal in one situation."""

    def __init__(self, state: Situation, names: ObjectNames) -> None:
        self._state, self._names = state, names
        self._unlockable = sum(1 << door for door in members(state.locked) if self.keys(door))
        self._unlockable |= state.locked & state.mechanics.gates

    def keys(self, door: int) -> int:
        """The keys that fit `door`, wherever they are."""
        if self._state.mechanics.keyless >> door & 1:
            return 0
        kinds, colours = self._names.kinds, self._names.colours
        alike = (thing for thing, colour in enumerate(colours) if colour == colours[door])
        return sum(1 << thing for thing in alike if kinds[thing] == KEY)

    def switch(self, door: int) -> Subgoal | None:
        """What works the nearest switch of a locked `door`, unless a key is nearer."""
        state = self._state
        switches = [
            Subgoal(each.verb, each.mask)
            for each in state.mechanics.switches
            if (each.gates & state.locked) >> door & 1
        ]
        if not switches:
            return None
        best, key = min(switches, key=self._effort), self._best_key(door)
        place = (
            1 << state.boxes[key.bit_length() - 1] if key.bit_length() - 1 in state.boxes else key
        )
        return None if key and self._effort(Subgoal(PICK_UP, place)) < self._effort(best) else best

    def wiring(self, door: int, switch: Subgoal) -> str:
        return f"{self._names.of[1 << door]} opens after you {self._names.phrase(switch)}"

    def _gate(self, goal: Subgoal) -> tuple[int, Subgoal] | None:
        """The door and its switch, if only locked doors would do and a switch opens one."""
        if (
            goal.verb != OPEN
            or not self._state.mechanics.gates
            or goal.targets & ~self._state.locked
        ):
            return None
        return next(((door, s) for door in members(goal.targets) if (s := self.switch(door))), None)

    def way(self, goal: Subgoal) -> Approach:
        if goal.verb == OPEN and goal.targets & ~self._state.locked:
            goal = goal._replace(targets=goal.targets & ~self._state.locked)
        cost, end, obstacles = in_the_way(self._state.world, *goal, self._unlockable)
        return Approach(cost, end, obstacles.tolist()[::-1])

    def obstruction(self, goal: Subgoal) -> str:
        """Why the agent cannot simply walk to `goal`, or "" if it can."""
        way = self.way(goal)
        name = self._names.of[goal.others if goal.verb == PUT else goal.targets]
        if way.cost == FAR:
            return f"there is no way to {name}"
        behind = " and ".join(self._names.of[1 << thing] for thing in way.obstacles)
        return behind and f"{name} is behind {behind}"

    def facts(self) -> list[str]:
        """What blocks the unfinished clauses, what blocks the keys that they need, and so on."""
        told: set[Subgoal] = set()
        clauses = [clause for group in self._state.to_do for clause in group]
        return list(dict.fromkeys(f for clause in clauses for f in self._facts(clause, told)))

    def _facts(self, goal: Subgoal, told: set[Subgoal]) -> Iterator[str]:
        state, name = self._state, self._names.of
        if goal in told:
            return
        told.add(goal)
        if gate := self._gate(goal):
            yield self.wiring(*gate)
            yield from self._facts(gate[1], told)
            return
        if goal.verb == PUT:
            yield from self._facts(Subgoal(PICK_UP, goal.targets), told)
        elif goal.targets & state.hand:
            return
        elif not goal.targets & state.lying:
            for thing in members(goal.targets):
                if thing in state.boxes:
                    yield f"{name[1 << thing]} is in {name[1 << state.boxes[thing]]}"
                    yield from self._facts(Subgoal(OPEN, 1 << state.boxes[thing]), told)
            return
        if obstruction := self.obstruction(goal):
            yield obstruction
        way = self.way(goal)
        for door in [*way.obstacles, *([way.end] if goal.verb == OPEN and way.end >= 0 else [])]:
            if self.switch(door):
                yield from self._facts(Subgoal(OPEN, 1 << door), told)
            elif state.locked >> door & 1:
                key = self._best_key(door)
                yield f"{name[1 << door]} is locked and needs {name[key] if key else 'a lost key'}"
                yield from self._facts(Subgoal(PICK_UP, key), told)

    def advice(self) -> list[Subgoal]:
        """For each clause that may be done next, nearest first, the first step towards it."""
        clauses = next(iter(self._state.to_do), [])
        if any(clause.targets & self._state.mechanics.kept for clause in clauses):
            # The hand is about to be full for good, so what needs it comes first.
            for later in (clause for group in self._state.to_do[1:] for clause in group):
                if (
                    (step := self._towards(later, frozenset()))
                    and step.verb != GO_TO
                    and step != later
                ):
                    return [step]
        if len(clauses) > 1:
            clauses = sorted(clauses, key=self._effort)
        steps = (self._towards(clause, frozenset()) for clause in clauses)
        return list(dict.fromkeys(step for step in steps if step))

    def _effort(self, clause: Subgoal) -> int:
        if clause.targets & self._state.hand:
            return 0
        return self.way(Subgoal(PICK_UP, clause.targets) if clause.verb == PUT else clause).cost

    def _towards(self, goal: Subgoal, waiting: frozenset[Subgoal]) -> Subgoal | None:
        state = self._state
        if goal in waiting:
            return None
        waiting |= {goal}
        if (gate := self._gate(goal)) and gate[1] != goal:
            return self._towards(gate[1], waiting)
        drop = Subgoal(LET_GO, state.hand)
        if goal.verb != PUT and not goal.targets & state.lying:
            if goal.targets & state.hand:
                return drop
            for thing in members(goal.targets):
                if thing in state.boxes:
                    return self._towards(Subgoal(OPEN, 1 << state.boxes[thing]), waiting)
        way = self.way(goal)
        if way.cost == FAR:
            return drop if goal.others & state.hand else None
        if way.obstacles:
            if goal.verb in (GO_TO, PICK_UP) and goal.targets & state.hand:
                return drop
            first = way.obstacles[0]
            verb = OPEN if self._names.kinds[first] == DOOR else PICK_UP
            return self._towards(Subgoal(verb, 1 << first), waiting)
        if goal.verb == PUT and not goal.targets & state.hand:
            return self._towards(Subgoal(PICK_UP, goal.targets), waiting)
        if goal.verb == OPEN and state.locked >> way.end & 1 and not gate:
            key = self._best_key(way.end)
            if not key & state.hand:
                return self._towards(Subgoal(PICK_UP, key), waiting)
        return drop if goal.verb == PICK_UP and state.hand else goal

    def _best_key(self, door: int) -> int:
        state, keys = self._state, self.keys(door)
        if keys & state.hand or keys.bit_count() <= 1:
            return keys & state.hand or keys
        places = {1 << key: 1 << state.boxes.get(key, key) for key in members(keys)}
        return min(places, key=lambda key: self.way(Subgoal(PICK_UP, places[key])).cost)
