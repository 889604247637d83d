"""Finds the steps of an abstraction that fail in the real env, and leads plans around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

from llmguide.core import CheckedPlan, Estimating, Problem, State, Violation
from llmguide.planners.best_first import cheapest, cost_function
from llmguide.shaping.graph.paths import MAX_PLANS, REJOIN_NODES, PathsToGoal, PathToGoal
from llmguide.shaping.graph.tasks import edges

TRIES = 300
"""Random play needs about 50 to walk to a cell, and more where it must also pick an action."""
MOST_REFUTED, MOST_WATCHED = 200, 100_000

_Place = tuple[object, State]


class Repairs:
    """What the envs of one run have learnt of their abstraction.

    An env step counts as 1/d² of a try at the plan's next step, if that is d actions away. A step
    is *refuted* after `TRIES` in which it never works, and cleared if it ever works.

    Args:
        listed: Where the refuted steps are kept in words, for the run's record. Those that a saved
            run has left there are refuted again at their first try.
    """

    def __init__(self, listed: list[str]) -> None:
        self.changes, self._listed, self._known = 0, listed, list(listed)
        self._tries: dict[tuple[_Place, str], float] = defaultdict(float)
        self._refuted: dict[_Place, dict[str, str]] = {}
        self._paths: dict[PathsToGoal, PathsToGoal] = {}

    def note(
        self, paths: PathsToGoal, state: State, actions_left: float, after: State, won: bool
    ) -> None:
        """An env step from `state`. `after` is None if it ended the episode."""
        problem, way = paths.original, paths[state]
        place = _place(problem, state)
        if after != state:
            for step in list(self._refuted.get(place, ())):
                ahead = problem.apply(state, step)
                if ahead == after or (won and problem.is_goal(ahead)):
                    self._clear(place, step)
        if way.step is None or len(self._tries) > MOST_WATCHED:
            return
        key = place, way.step
        if self._known and key not in self._tries and _words(problem, state, way) in self._known:
            self._tries[key] = TRIES
        if self._tries[key] < 0:
            return
        if won or (after not in (None, state) and _by_its_step(paths, state, after)):
            self._tries[key] = -float("inf")
        self._tries[key] += 1 / max(actions_left, 1) ** 2
        if self._tries[key] >= TRIES and self.changes < MOST_REFUTED:
            self._tries[key] = -float("inf")
            self._refuted.setdefault(place, {})[way.step] = words = _words(problem, state, way)
            if words in self._known:
                self._known.remove(words)
            else:
                self._listed.append(words)
            self._changed()

    def refutes(self, problem: Problem, state: State) -> Collection[str]:
        return self._refuted.get(_place(problem, state), ())

    def around(self, paths: PathsToGoal) -> PathsToGoal:
        """The same ways without the refuted steps, unless the goal cannot be reached so."""
        if not self._refuted:
            return paths
        if paths not in self._paths:
            if len(self._paths) == MAX_PLANS:
                self._paths.clear()
            kind = _EstimatingWithout if isinstance(paths.problem, Estimating) else _Without
            problem = cast(Problem, kind(paths.problem, self))
            plan = _repaired(problem, cast(CheckedPlan, paths.plan))
            self._paths[paths] = PathsToGoal(problem, plan) if plan else paths
            self._paths[paths].original = paths.problem
        return self._paths[paths]

    def _clear(self, place: _Place, step: str) -> None:
        self._listed.remove(self._refuted[place].pop(step))
        if not self._refuted[place]:
            del self._refuted[place]
        self._changed()

    def _changed(self) -> None:
        self.changes += 1
        self._paths.clear()


def _words(problem: Problem, state: State, way: PathToGoal) -> str:
    return f"{way.step} from [{problem.describe(state)[:300]}]"


def _place(problem: Problem, state: State) -> _Place:
    """Problems with one graph mean the same by a state."""
    return getattr(getattr(problem, "graph", None), "moves", problem), state


def _by_its_step(paths: PathsToGoal, state: State, after: State) -> bool:
    """The env may do more than the abstraction says, so any progress counts but another move's."""
    moves = [edge.step for edge in edges(paths.original, state) if edge.after == after]
    return paths[state].step in moves if moves else paths[after].total < paths[state].total


def _repaired(problem: Problem, plan: CheckedPlan) -> CheckedPlan | None:
    """As much of the plan's start as can be kept, and the cheapest way on from there."""
    states = [problem.initial]
    for step in plan.steps:
        if isinstance(after := problem.apply(states[-1], step), Violation):
            break
        states.append(after)
    else:
        return plan
    back = 0
    while True:
        kept = max(len(states) - 1 - back, 0)
        rest = cheapest(problem, states[kept], problem.is_goal, REJOIN_NODES).steps
        if rest is not None:
            return replace(plan, steps=(*plan.steps[:kept], *rest))
        if not kept:
            return None
        back = 2 * back + 1


class _Without:
    """A problem in which the refuted steps are illegal."""

    def __init__(self, problem: Any, repairs: Repairs) -> None:
        self._problem, self._repairs = problem, repairs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._problem, name)

    def actions(self, state: State) -> Sequence[str]:
        refuted = self._repairs.refutes(self._problem, state)
        return [step for step in self._problem.actions(state) if step not in refuted]

    def apply(self, state: State, action: str) -> State | Violation:
        if action in self._repairs.refutes(self._problem, state):
            return Violation("it does not work in the real env")
        return self._problem.apply(state, action)

    def cost(self, state: State, action: str) -> float:
        return cost_function(self._problem)(state, action)


class _EstimatingWithout(_Without):
    def estimate(self, state: State) -> tuple[float, Collection[str]]:
        return self._problem.estimate(state)
