"""A way to the goal from a state off the plan: the plan's tasks again, less those not needed."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from llmguide.core import State
from llmguide.shaping.graph.ledger import Ledger
from llmguide.shaping.graph.quantities import Quantities
from llmguide.shaping.graph.tasks import Edge, Leg, Task, Tasks, edges

ROUNDS, REPAIR_NODES = 3, 500
_LACK_WEIGHT = 4
"""In a repair, how many steps a missing unit counts as."""


class Replay:
    """It drafts a way, drops each task that the way can do without, and puts the rest in order.

    A search for the plan's own states fails where things are counted, since one spare item makes a
    state differ from all of them for good. The plan's tasks can still be done there.
    """

    def __init__(self, tasks: Tasks, plan: Sequence[Edge]) -> None:
        self._problem, self._tasks = tasks.problem, tasks
        self._planned = self._tasks.of_plan(plan)
        self._order = [task for task, _ in self._planned]
        self._ledger = Ledger(self._tasks.effects(plan), self._tasks.quantities(plan[-1].after))

    def way(self, state: State) -> list[str] | None:
        """Steps that lead from `state` to the goal, or None if it finds none."""
        held = self._tasks.quantities(state)
        if not (legs := next(filter(None, self._drafts(state, held)), None)):
            return None
        while len(fewer := self._pruned(state, held, legs)) < len(legs):
            legs = fewer
        if self._tasks.walks:
            legs = self._in_order(state, legs) or legs
        return [step for leg in legs for step in leg.steps]

    def _drafts(self, state: State, held: Quantities) -> Iterator[list[Leg] | None]:
        """More rounds of the plan make up for what it had at the start, and has been wasted."""
        for tasks in (self._order, self._order[:-1] * ROUNDS + self._order[-1:]):
            yield self._tasks.replay(state, self._ledger.trimmed(held, tasks))
            yield self._tasks.replay(state, tasks)
        yield self._repaired(state)

    def _pruned(self, state: State, held: Quantities, legs: list[Leg]) -> list[Leg]:
        """Tasks are left out on trial from last to first, so a product goes before its parts."""
        tasks = [leg.task for leg in legs]
        if len(fewer := self._ledger.trimmed(held, tasks)) < len(tasks):
            legs = self._tasks.replay(state, fewer) or legs
        needed = self._ledger.used_up(held, [leg.task for leg in legs])
        for index in reversed(range(len(legs) - 1)):
            if legs[index].task not in needed:
                start, later = legs[index - 1].end if index else state, legs[index + 1 :]
                if rest := self._tasks.replay(start, (leg.task for leg in later)):
                    legs = legs[:index] + rest
        return legs

    def _in_order(self, state: State, legs: list[Leg]) -> list[Leg] | None:
        """Always the first task that can be done, where n of one take its last n turns in the plan.

        Then a step along the way leaves the order of the rest, and so its walks, as they were.
        """
        left, agenda = Counter(leg.task for leg in legs), []
        for task in reversed(self._order):
            if left[task]:
                left[task] -= 1
                agenda.append(task)
        agenda, ordered = [*left.elements(), *reversed(agenda)], []
        while leg := next(filter(None, (self._tasks.leg(state, task) for task in agenda)), None):
            ordered.append(leg)
            agenda.remove(leg.task)
            if self._problem.is_goal(state := leg.end):
                return ordered
        return None

    def _repaired(self, state: State) -> list[Leg] | None:
        """The plan's tasks, with any other moves put in before one that cannot be done."""
        tasks, legs, nodes = self._tasks, list[Leg](), iter(range(REPAIR_NODES))
        for number, (task, planned) in enumerate(self._planned):
            if not tasks.leg(state, task):
                if rest := tasks.replay(state, self._order[number:]):
                    return legs + rest
                for edge in self._detour(state, task, tasks.quantities(planned.before), nodes):
                    legs.append(Leg(tasks.task(edge), (edge.step,), state := edge.after))
            if leg := tasks.leg(state, task):
                legs.append(leg)
                if self._problem.is_goal(state := leg.end):
                    return legs
        return None

    def _detour(
        self, start: State, task: Task, had: Quantities, nodes: Iterator[int]
    ) -> list[Edge]:
        """A search that heads for what the plan `had` when it did the task."""
        ticket, seen = count(), {start}
        frontier: list[tuple[float, int, State, list[Edge]]] = [(0, next(ticket), start, [])]
        while frontier and next(nodes, None) is not None:
            *_, state, way = heapq.heappop(frontier)
            if self._tasks.do(state, task):
                return way
            for edge in edges(self._problem, state):
                if edge.after not in seen:
                    seen.add(edge.after)
                    held = self._tasks.quantities(edge.after)
                    lack = sum(max(n - held.get(name, 0), 0) for name, n in had.items())
                    rank = _LACK_WEIGHT * lack + len(way)
                    heapq.heappush(frontier, (rank, next(ticket), edge.after, [*way, edge]))
        return []
