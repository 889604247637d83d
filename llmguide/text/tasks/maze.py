"""The double-T maze in words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from llmguide.abstractions import FromFunctions
from llmguide.arguments import flag
from llmguide.envs.double_t import CELLS, GOAL, MOVES, STARTS, Cell, moved, walls
from llmguide.text.tasks.base import HISTORY, TextTask, TurnResult, plain_command

Belief = tuple[Cell, ...]
"""Where the agent may be, with a cell once for each start that leads to it."""

_ACTIONS = tuple(MOVES)
_PARTS = (
    frozenset(cell for cell in CELLS if cell[0] >= 5),
    frozenset({cell for cell in CELLS if cell[0] < 5 and cell[1] < 6} | {(5, 3)}),
    frozenset({cell for cell in CELLS if cell[0] < 5 and cell[1] > 6} | {(5, 9)}),
)


@cache
def _sight(cell: Cell, partial: bool) -> str:
    place = "The goal is in row {}, column {}.\nYou are in row {}, column {}.\n"
    return f"{'' if partial else place.format(*GOAL, *cell)}Walls: {walls(cell)}."


def _split(cells: Iterable[Cell], partial: bool) -> dict[str, Belief]:
    found: dict[str, Belief] = {}
    for cell in sorted(cell for cell in cells if cell != GOAL):
        found[_sight(cell, partial)] = (*found.get(_sight(cell, partial), ()), cell)
    return found


@cache
def _best_moves(partial: bool) -> dict[Belief, str]:
    """By value iteration over beliefs, where a value is the total cost over a belief's cells."""
    after: dict[Belief, dict[str, list[Belief]]] = {}
    waiting = list(_split(STARTS, partial).values())
    for belief in waiting:
        if belief not in after:
            after[belief] = {
                move: list(_split((moved(c, move) for c in belief), partial).values())
                for move in MOVES
            }
            waiting += [each for beliefs in after[belief].values() for each in beliefs]
    costs = dict.fromkeys(after, 0)

    def cost(belief: Belief, move: str) -> int:
        return sum(len(each) + costs[each] for each in after[belief][move])

    while costs != (new := {b: min(cost(b, move) for move in MOVES) for b in after}):
        costs = new
    return {b: min((cost(b, move), move) for move in MOVES)[1] for b in after}


def _cell(obs: str) -> Cell:
    row, column = re.findall(r"You are in row (\d+), column (\d+)", obs)[-1]
    return int(row), int(column)


def _moves(cell: Cell) -> dict[str, Cell]:
    return {move: moved(cell, move) for move in MOVES if moved(cell, move) != cell}


def _in_words(cell: Cell) -> str:
    return _sight(cell, False).replace("\n", " ")


_ABSTRACTION = FromFunctions(
    _cell,
    _moves,
    GOAL.__eq__,
    describe=_in_words,
    description="Walk through a maze to its goal.",
    actions={move: move for move in MOVES},
    goal_reward=0,
    step_reward=-1,
)


class Maze(TextTask[Cell]):
    """A move costs 1, but for the one that arrives. Text that is no move costs 4.

    After 100 moves, 1 more is lost.

    Args:
        partial: Hide the agent's place. It then sees only the walls, with the last 40 lines.
    """

    rules = "You walk through a maze to its goal, in as few moves as you can."
    cases, worst, limit, limit_ends = STARTS, -101.0, 100, False
    noise, data_episodes = 0.85, 300

    def __init__(self, partial: bool = False) -> None:
        super().__init__()
        self._partial = flag("partial", partial)
        self.abstraction = None if partial else _ABSTRACTION

    def actions(self) -> Sequence[str]:
        return _ACTIONS

    def expert(self) -> str:
        partial, first = self._partial, self._path[0][1]
        belief = _split(STARTS, partial)[_sight(first, partial)]
        for move, cell in self._path[1:]:
            belief = _split((moved(each, move) for each in belief), partial)[_sight(cell, partial)]
        return _best_moves(partial)[belief]

    def behaviour(self, rng: np.random.Generator) -> str:
        """It keeps to the third of the maze that it starts in, so no episode has a whole path.

        Args:
            rng: The source of its random choices.
        """
        cell, part = self._path[-1][1], next(p for p in _PARTS if self._path[0][1] in p)
        inside = [move for move in MOVES if moved(cell, move) in part]
        best = _best_moves(False)[(cell,)]
        random = rng.random() < self.noise or best not in inside
        return inside[int(rng.integers(len(inside)))] if random else best

    def _start(self, case: Cell) -> None:
        self._path, self._lines = [("", case)], [_sight(case, self._partial)]

    def _act(self, text: str) -> TurnResult:
        move, cell = plain_command(text), self._path[-1][1]
        if move in MOVES:
            self._path.append((move, cell := moved(cell, move)))
        self._lines += [f"> {text}", _sight(cell, self._partial)]
        if cell == GOAL:
            return TurnResult(0, True, True)
        return TurnResult((-1 if move in MOVES else -4) - (self.turns == self.limit))

    def _observe(self) -> str:
        return "\n".join(self._lines[-HISTORY if self._partial else -1 :])
