"""Searches with no policy, for problems that have no rules of thumb."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from llmguide.core import Costed, Estimating, Problem, State

_HELPFUL_TURNS = 1000
"""The turns that the queue of helpful actions gains whenever the estimate reaches a new low."""


class SearchResult(NamedTuple):
    """`steps` is None if there is no way, or if the search gave up, which `complete` tells."""

    steps: list[str] | None
    nodes: int
    complete: bool = True


Parent = tuple[State, str] | None
"""The state and the action that a state was reached by. The start has none."""

Parents = dict[State, Parent]


def cost_function(problem: Problem) -> Callable[[State, str], float]:
    return problem.cost if isinstance(problem, Costed) else lambda state, action: 1.0


def cheapest(
    problem: Problem,
    start: State,
    is_end: Callable[[State], bool],
    max_nodes: int,
    prefer: Callable[[State], float] = lambda state: 0,
) -> SearchResult:
    """Dijkstra's search. Among states that cost the same, the lowest `prefer` goes first."""
    cost_of, ticket = cost_function(problem), count()
    frontier: list[tuple[float, float, int, State, Parent]] = [(0.0, 0, next(ticket), start, None)]
    parents: Parents = {}
    while frontier:
        spent, _, _, state, parent = heapq.heappop(frontier)
        if state in parents:
            continue
        parents[state] = parent
        if is_end(state):
            return SearchResult(_path(parents, state), len(parents) - 1)
        if len(parents) > max_nodes:
            return SearchResult(None, max_nodes, False)
        for action in problem.actions(state):
            if (after := problem.apply(state, action)) not in parents:
                total = round(spent + cost_of(state, action), 9)
                heapq.heappush(
                    frontier, (total, prefer(after), next(ticket), after, (state, action))
                )
    return SearchResult(None, len(parents))


def greedy(
    problem: Problem, start: State, is_end: Callable[[State], bool], max_nodes: int
) -> SearchResult:
    """Lazy greedy search, with a second queue for helpful actions (Richter and Helmert, 2009)."""
    assert isinstance(problem, Estimating)
    ticket, parents = count(), Parents()
    queues: list[list[tuple[float, int, Parent]]] = [[(0.0, next(ticket), None)], []]
    best, credit = math.inf, 0
    while queues[0]:
        helped = bool(queues[1]) and credit > 0
        credit += -1 if helped else 1
        parent = heapq.heappop(queues[helped])[2]
        state = problem.apply(*parent) if parent else start
        if state in parents:
            continue
        parents[state] = parent
        if is_end(state):
            return SearchResult(_path(parents, state), len(parents) - 1)
        if len(parents) > max_nodes:
            return SearchResult(None, max_nodes, False)
        estimate, helpful = problem.estimate(state)
        if estimate < best:
            best, credit = estimate, credit + _HELPFUL_TURNS
        for action in problem.actions(state) if estimate < math.inf else ():
            for queue in queues[: 1 + (action in helpful)]:
                heapq.heappush(queue, (estimate, next(ticket), (state, action)))
    return SearchResult(None, len(parents))


def _path(parents: Parents, state: State) -> list[str]:
    steps = []
    while parent := parents[state]:
        state, action = parent
        steps.append(action)
    return steps[::-1]
