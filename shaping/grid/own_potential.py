"""The potential of a plan on a level with declared rules. It runs `GridPotential`'s kernels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from llmguide.abstractions.grid.mechanics import STOCK
from llmguide.abstractions.grid.routes import FAR
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import (
    GO_TO,
    LOCKED,
    MAX_OBJECTS,
    OPEN,
    PICK_UP,
    World,
    members,
)
from llmguide.core import Plan
from llmguide.shaping.grid.distances import chart, unfinished
from llmguide.shaping.grid.potential import GridPotential, begin
from llmguide.shaping.grid.subgoal_table import (
    CLAUSE_DONE,
    HAND_FREE,
    SUBGOAL,
    UNLOCKED,
    check_size,
)

_NEVER_WANTED = HAND_FREE + 1
_NEVER_DONE = 30
_NO_OBJECT = MAX_OBJECTS


def potential_of(problem: GridProblem, plan: Plan, gamma: float, dense: bool) -> GridPotential:
    kind = GridPotential if problem.mechanics is STOCK else OwnPotential
    return kind(problem, plan, gamma, dense)


class OwnPotential(GridPotential):
    """A switch is wanted while a gate of it is locked, so Φ falls back if it is toggled back."""

    def __init__(self, problem: GridProblem, plan: Plan, gamma: float, dense: bool = True) -> None:
        super().__init__(problem, plan, gamma, dense)
        self.mechanics, self._locked = problem.mechanics, problem.initial.locked
        if dense:
            rows = [(n, row) for n, own in enumerate(self._subgoals) for row in self._charted(own)]
            check_size(len(rows))
            origins = [origin for origin, _ in rows]
            self._subgoals = np.array([row for _, row in rows], SUBGOAL)
            self._subgoals["users"] = [
                sum(1 << origins.index(user) for user in members(users))
                for users in self._subgoals["users"].tolist()
            ]
            self._phrases = tuple(self._phrases[origin] for origin in origins)
            begin(problem.initial.world, self._subgoals, self._progress[0], self._distances, gamma)
        self._planned, self._once_open, self._edits = self._subgoals.copy(), 0, -1

    def _charted(self, row: np.void) -> Iterator[np.void]:
        """The rows by which the kernel counts one sub-goal, so that doing it always raises Φ.

        A row clears one object from the way, so each gate has one. To the kernel a sub-goal ends in
        front of its target, and a cleared door is open. Stepping on can leave the rest of the way 3
        actions longer, and so can a door that is only unlocked. Further rows make up for that.
        """
        own, targets = self.mechanics, int(row["targets"])
        onto = row["verb"] == GO_TO and not targets & ~own.trodden
        if not (onto or (row["verb"] == OPEN and targets & own.toggled)):
            yield row
            return
        things, count = [_NO_OBJECT], 1 + onto  # The kernel counts 2 to "open" a plate.
        if row["until"] == UNLOCKED:
            switches = [each for each in own.switches if each.mask == targets]
            gates = (gate for each in switches for gate in members(each.gates & self._locked))
            things = list(dict.fromkeys([int(row["thing"]), *gates]))
            count += 3 * any(each.unlocks for each in switches)
        elif row["until"] != CLAUSE_DONE:
            yield row
            return
        for thing in things + things[:1] * (count - len(things)):
            twin = row.copy()
            twin["verb"], twin["thing"] = OPEN, thing
            yield twin

    def measure(self, state: np.ndarray) -> tuple[float, str | None]:
        if (edits := state["edits"][0]) != self._edits:
            self._edits = edits
            self._revise(state[0])
        return super().measure(state)

    def _revise(self, world: World) -> None:
        """Bring into the table what the kernel cannot tell from the world."""
        rows, visited = self._subgoals, self._progress["visited"][0]
        rows[:] = self._planned
        gates = self.mechanics.gates
        locked = sum(1 << gate for gate in members(gates) if world["state"][gate] == LOCKED)
        self._once_open |= gates & ~locked
        if self.mechanics.kept and world["held"] >= 0:
            # What is to be held at the end is not yet in hand for good while a key is to fetch.
            left = [*members(unfinished(world, rows, visited))]
            kept = (rows["targets"] & self.mechanics.kept != 0) & (rows["verb"] == PICK_UP)
            if (~kept[left] & (rows["verb"][left] == PICK_UP)).any():
                rows["clause"][kept & (rows["until"] == CLAUSE_DONE)] = _NEVER_DONE
        # A gate that has shut again is no setback if the agent has no more need of it.
        if not locked & self._once_open:
            return
        again = np.isin(rows["thing"], [*members(locked & self._once_open)])
        switches = np.unique(rows["targets"][again])
        for own in (again, *(again & (rows["targets"] == each) for each in switches)):
            if (own := own & (rows["until"] == UNLOCKED)).any():
                rows["until"][own] = _NEVER_WANTED
                if not self._has_way(world, visited):
                    rows["until"][own] = UNLOCKED

    def _has_way(self, world: World, visited: int) -> bool:
        distances = np.empty_like(self._distances)
        chart(world, self._subgoals, visited, distances)
        return bool(distances[world["pose"]] < FAR)
