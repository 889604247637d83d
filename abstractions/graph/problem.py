"""A graph of named moves as a `Problem`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from llmguide.abstractions.graph.observed import stable_repr
from llmguide.abstractions.wording import load_wording
from llmguide.core import Level, Plan, Problem, State, Violation, Wording
from llmguide.models.records import digest

MAX_REMEMBERED_MOVES = 200_000
GOAL = "the goal"
"""The state after a success, in graphs where that is a kind of ending and not a place."""


class Move(NamedTuple):
    state: State
    cost: float = 1.0


@dataclass(frozen=True)
class Graph:
    """`moves` may give the reason against a move. `actions` are the env's, if moves are those.

    `identity` tells it from other graphs that have the same description and first moves.
    """

    description: str
    moves: Callable[[State], Mapping[str, Move | Violation]]
    is_goal: Callable[[State], bool]
    describe: Callable[[State], str]
    actions: Mapping[str, object] | None = None
    stochastic: bool = False
    identity: str = ""
    _known: dict[State, Mapping[str, Move | Violation]] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_known": {}}

    def moves_from(self, state: State) -> Mapping[str, Move | Violation]:
        if (found := self._known.get(state)) is None:
            found = self.moves(state)
            if len(self._known) * max(len(found), 1) >= MAX_REMEMBERED_MOVES:
                self._known.clear()
            self._known[state] = found
        return found

    def problem(self, initial: State) -> GraphProblem:
        return (GraphProblem if self.actions is None else ActionProblem)(self, initial)


@dataclass(frozen=True, eq=False)
class GraphProblem(Problem):
    graph: Graph
    start: State
    steps_are: Level = "subgoals"

    @property
    def initial(self) -> State:
        return self.start

    @property
    def level(self) -> Level:
        return self.steps_are

    @cached_property
    def fingerprint(self) -> str:
        moves = {
            name: stable_repr(move) for name, move in self.graph.moves_from(self.start).items()
        }
        task = self.graph.description + self.graph.identity
        return digest([task, stable_repr(self.start), moves, self.level])

    @cached_property
    def wording(self) -> Wording:
        shared = load_wording("graph", "moves")
        return Wording(shared.rules.format(task=self.graph.description), shared.examples)

    def actions(self, state: State) -> Sequence[str]:
        return [name for name, m in self.graph.moves_from(state).items() if isinstance(m, Move)]

    def apply(self, state: State, action: str) -> State | Violation:
        move = self.graph.moves_from(state).get(action)
        if isinstance(move, Move):
            return move.state
        return move or Violation("that is not possible here")

    def cost(self, state: State, action: str) -> float:
        move = self.graph.moves_from(state)[action]
        assert isinstance(move, Move)
        return move.cost

    def is_goal(self, state: State) -> bool:
        return self.graph.is_goal(state)

    def describe(self, state: State) -> str:
        return self.graph.describe(state)

    def read(self, state: State, text: str) -> str | None:
        """The longest name in the phrase, or else the only one that has the phrase in it."""
        names = {
            _words(name): name
            for name in (*self.graph.moves_from(state), *(self.graph.actions or ()))
        }
        phrase = _words(text)
        inside = [words for words in names if words in phrase]
        around = [words for words in names if phrase in words]
        found = max(inside, key=len) if inside else around[0] if len(around) == 1 else ""
        return names.get(found)


class ActionProblem(GraphProblem):
    """Each move is one action of the env."""

    @property
    def stochastic(self) -> bool:
        return self.graph.stochastic

    def in_actions(self) -> Problem:
        return replace(self, steps_are="actions")

    def refine(self, plan: Plan) -> Sequence[object]:
        actions = self.graph.actions or {}
        return [actions[step] for step in plan.steps if step in actions]


def _words(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.lower())
    return f" {' '.join(word for word in words if word not in ('a', 'an', 'the'))} "
