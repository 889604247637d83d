"""Tells a problem's *walks*, which change only where the agent is, from its *tasks*."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

from llmguide.core import Problem, State, Violation
from llmguide.planners.best_first import cheapest, cost_function
from llmguide.shaping.graph.quantities import Quantities, change, quantities

WALK_NODES, UNDO_NODES, MOST_CYCLES, MAX_LEGS = 1000, 60, 6, 20_000

Task = Hashable
"""What a move is known by in every state. That is its name, or for PDDL its kind. If one name does
unrelated things, as "use" may, it is the set of quantities that the move raises, or None for a move
that ends at the goal."""


class Edge(NamedTuple):
    before: State
    step: str
    after: State


class Leg(NamedTuple):
    """The walk to a task and then its own move, and the state after that."""

    task: Task
    steps: tuple[str, ...]
    end: State


@dataclass(frozen=True)
class _Walking:
    """A problem with only its walks, as far as a search reads it."""

    actions: Callable[[State], Iterable[str]]
    apply: Callable[[State, str], State]
    cost: Callable[[State, str], float]


class Tasks:
    """Carries out tasks from any state, and walks to them where it must.

    Args:
        problem: It may have `quantities`, `kind` and `of_kind` of its own, as a PDDL problem does.
        cycles: The changes of some walks. What they change are *places*.
    """

    def __init__(self, problem: Problem, cycles: Sequence[Quantities] = ()) -> None:
        self.problem, self.places = problem, {name for cycle in cycles for name in cycle}
        self._flags = {name for c in cycles if sorted(c.values()) == [-1, 1] for name in c}
        self.quantities: Callable[[State], Quantities] = getattr(problem, "quantities", quantities)
        self.kind: Callable[[str], str] = getattr(problem, "kind", str)
        self._of_kind: Callable[[State, str], str] | None = getattr(problem, "of_kind", None)
        self.walks: set[str] = set()
        self._counted = False
        self._shared: dict[str, set[Hashable]] = {}
        self._vague: set[str] = set()

    def fit(self, plan: Sequence[Edge]) -> bool:
        """Whether the plan's tasks alone reach the goal. They go by name if that will do."""
        if (erratic := self._survey(plan)) is None:
            return False
        for vague in (set[str](), erratic):
            self._vague = vague
            _leg.cache_clear()
            if self.replay(plan[0].before, (task for task, _ in self.of_plan(plan))):
                self._counted = self._vague == erratic
                return True
        return False

    def _survey(self, plan: Sequence[Edge]) -> set[str] | None:
        """Find the walks around the plan, or give None if they lead too far to search.

        It gives the kinds of task that have no quantity which they always change.
        """
        shared, busy, seen = self._shared, set[str](), set[State]()
        for start in (edge.before for edge in plan if edge.before not in seen):
            queue = [start]
            seen.add(start)
            for edge in (edge for state in queue for edge in edges(self.problem, state)):
                kind, changed = self.kind(edge.step), self.change(edge)
                raised = [name for name in changed.keys() - self.places if changed[name] > 0]
                if len(raised) == 1 and -1 in map(changed.get, self._flags):
                    self._flags.add(raised[0])
                    self.places.add(raised[0])  # Where each place is a flag, this is another.
                effect = changed.keys() - self.places
                shared[kind] = shared.get(kind, effect) & effect
                (busy if effect or not changed else self.walks).add(kind)
                if changed and not effect and edge.after not in seen:
                    seen.add(edge.after)
                    queue.append(edge.after)
                if len(queue) > WALK_NODES:
                    return None
        return {kind for kind in busy if not shared[kind]}

    def of_plan(self, plan: Sequence[Edge]) -> list[tuple[Task, Edge]]:
        """Its last step counts as a task even if it is a walk."""
        return [(self.task(e), e) for e in plan if e is plan[-1] or not self._is_walk(e)]

    def effects(self, plan: Sequence[Edge]) -> dict[Task, Quantities]:
        """What each of the plan's tasks adds wherever it is done, if the state has counts."""
        effects: dict[Task, Quantities] = {}
        for task, edge in self.of_plan(plan) if self._counted else ():
            effect, changed = effects.setdefault(task, {}), self.change(edge)
            always = self._shared[task] if isinstance(task, str) else changed.keys() - self.places
            for name in filter(always.__contains__, changed):
                effect[name] = max(effect.get(name, 0), changed[name], key=abs)  # A cap may cut it.
        return effects

    def task(self, edge: Edge) -> Task:
        kind = self.kind(edge.step)
        if self.problem.is_goal(edge.after) and (kind in self.walks or kind in self._vague):
            return None
        return self._raised(edge) if kind in self._vague else kind

    def change(self, edge: Edge) -> Quantities:
        return change(self.quantities(edge.before), self.quantities(edge.after))

    def do(self, state: State, task: Task) -> Edge | None:
        """The task's move, if it needs no walk."""
        if not isinstance(task, str):
            return next((e for e in edges(self.problem, state) if self.task(e) == task), None)
        step = self._of_kind(state, task) if self._of_kind else task
        after = self.problem.apply(state, step) if step else state
        return None if isinstance(after, Violation) or after == state else Edge(state, step, after)

    def leg(self, state: State, task: Task) -> Leg | None:
        """To the nearest state where the task can be done."""
        return _leg(self, state, task)

    def replay(self, state: State, tasks: Iterable[Task]) -> list[Leg] | None:
        """The legs to the goal, or None. A task that cannot be done is passed over."""
        legs = []
        for task in tasks:
            if leg := self.leg(state, task):
                legs.append(leg)
                if self.problem.is_goal(state := leg.end):
                    return legs
        return None

    def walk(self, start: State, task: Task) -> list[str]:
        part = _Walking(self._walks_from, self.problem.apply, cost_function(self.problem))
        there = cheapest(cast(Problem, part), start, lambda s: bool(self.do(s, task)), WALK_NODES)
        return there.steps or []

    def _walks_from(self, state: State) -> list[str]:
        if self._vague.isdisjoint(self.walks):
            return [step for step in self.problem.actions(state) if self.kind(step) in self.walks]
        return [edge.step for edge in edges(self.problem, state) if self._is_walk(edge)]

    def _is_walk(self, edge: Edge) -> bool:
        kind = self.kind(edge.step)
        return kind in self.walks and (
            kind not in self._vague or self.change(edge).keys() <= self.places
        )

    def _raised(self, edge: Edge) -> frozenset[Hashable]:
        return frozenset(name for name, by in self.change(edge).items() if by > 0) - self.places


@lru_cache(MAX_LEGS)  # One cache for all plans, so that many of them take no more memory.
def _leg(tasks: Tasks, state: State, task: Task) -> Leg | None:
    walk, edge = [], tasks.do(state, task)
    if tasks.walks and not edge:
        for step in (walk := tasks.walk(state, task)):
            state = tasks.problem.apply(state, step)
        edge = tasks.do(state, task)
    return edge and Leg(task, (*walk, edge.step), edge.after)


def edges(problem: Problem, state: State) -> Iterator[Edge]:
    for step in () if problem.is_goal(state) else problem.actions(state):
        if (after := problem.apply(state, step)) != state:
            yield Edge(state, step, after)


def tasks_for(problem: Problem, plan: Sequence[Edge]) -> Tasks:
    """With as many places as still let the plan's tasks alone reach the goal.

    They are found from the plan alone, so that no order of visits matters.
    """
    cycles = list(_cycles(Tasks(problem), plan))
    for count in range(len(cycles), -1, -1):
        tasks = Tasks(problem, cycles[:count])
        if tasks.fit(plan):
            return tasks
    return Tasks(problem)


def only_counts(problem: Problem, plan: Sequence[Edge]) -> bool:
    """Whether the plan changes quantities, and there are no walks around it."""
    plain = Tasks(problem)
    return any(map(plain.change, plan)) and not next(_cycles(plain, plan), None)


def _cycles(plain: Tasks, plan: Sequence[Edge]) -> Iterator[Quantities]:
    """The quantities of moves that can be undone. To gather what can be dropped is no walk, and
    that shows in that the plan never minds an extra one."""
    problem, known, tries, found = plain.problem, set[Hashable](), Counter[str](), 0
    names = [plain.kind(edge.step) for edge in plan]

    def harmless(step: str) -> bool:
        extras = ((n, plain.do(edge.before, plain.kind(step))) for n, edge in enumerate(plan))
        possible = [(extra.after, names[n:]) for n, extra in extras if extra]
        return bool(possible) and all(plain.replay(*each) for each in possible)

    for planned in plan:
        for edge in edges(problem, planned.before):
            tries[kind := plain.kind(edge.step)] += 1
            deep = edge == planned and names[: plan.index(planned)].count(kind) < 2
            if not (deep or tries[kind] == 1) or plain.change(edge).keys() <= known:
                continue
            nodes = UNDO_NODES if deep else 1 + len(problem.actions(edge.after))
            back = cheapest(problem, edge.after, edge.before.__eq__, nodes).steps
            if back and not any(map(harmless, {edge.step, *back})):
                known.update(changed := plain.change(edge))
                yield changed
                if (found := found + 1) == MOST_CYCLES:
                    return
