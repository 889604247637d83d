"""A maze, and two board games against a random opponent, as worlds for NLRL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from llmguide.envs.double_t import GOAL, MOVES, STARTS, Cell, moved, walls
from llmguide.roles.nlrl.worlds import Outcome, World


class Maze(World):
    """Each move costs 1, but for the one that arrives. The best mean return is −6.84."""

    rules = "You walk through a maze to its goal, and each move on the way costs 1."
    verdicts: Sequence[float] = range(-15, 1)
    starts: Sequence[Cell] = STARTS

    def moves(self, state: Cell) -> Sequence[str]:
        return list(MOVES)

    def outcomes(self, state: Cell, move: str) -> Sequence[Outcome]:
        after = moved(state, move)
        return [Outcome(1, None, 0) if after == GOAL else Outcome(1, after, -1)]

    def describe(self, state: Cell) -> str:
        return "The goal is in row {}, column {}. You are in row {}, column {}. Walls: {}.".format(
            *GOAL, *state, walls(state)
        )


class _BoardGame(World, ABC):
    """The agent is X and moves first. A win pays 10, and nothing else pays."""

    verdicts: Sequence[float] = range(11)
    width: int

    @abstractmethod
    def _options(self, board: str, side: str) -> dict[str, str]:
        """The board after each move."""

    @abstractmethod
    def _won(self, board: str, side: str) -> bool: ...

    def moves(self, state: str) -> Sequence[str]:
        return list(self._options(state, "X"))

    def outcomes(self, state: str, move: str) -> Sequence[Outcome]:
        board = self._options(state, "X")[move]
        replies = self._options(board, "O").values()
        if (won := self._won(board, "X")) or not replies:
            return [Outcome(1, None, 10 * won)]
        return [Outcome(1 / len(replies), None if self._won(b, "O") else b, 0) for b in replies]

    def describe(self, state: str) -> str:
        rows = (state[start : start + self.width] for start in range(0, len(state), self.width))
        return "Board: " + " / ".join(" ".join(row) for row in rows)


class TicTacToe(_BoardGame):
    """The best chance of a win is 0.9948, and a random player's is 0.5849."""

    rules = "You are X in tic-tac-toe. A free cell shows its number, and a win pays 10."
    starts: Sequence[str] = ("123456789",)
    width = 3

    def _options(self, board: str, side: str) -> dict[str, str]:
        return {f"play {cell}": board.replace(cell, side) for cell in board if cell.isdigit()}

    def _won(self, board: str, side: str) -> bool:
        lines = (board[:3], board[3:6], board[6:], *(board[i::3] for i in range(3)))
        return 3 * side in (*lines, board[::4], board[2:7:2])


class Breakthrough(_BoardGame):
    """Four rows of three, with one row of pawns each. A side that cannot move has lost."""

    rules = (
        "You are X in Breakthrough, and start in row 1. A pawn steps forward or diagonally, and "
        "takes diagonally. Reaching the far row first pays 10."
    )
    starts: Sequence[str] = ("XXX------OOO",)
    width = 3

    @staticmethod
    @lru_cache(2**15)
    def _options(board: str, side: str) -> dict[str, str]:
        options = {}
        for start in (cell for cell, piece in enumerate(board) if piece == side):
            row, column = start // 3 + (1 if side == "X" else -1), start % 3
            for to in range(max(column - 1, 0), min(column + 2, 3)) if 0 <= row < 4 else ():
                if (there := board[3 * row + to]) == "-" or (there != side and to != column):
                    after = list(board)
                    after[start], after[3 * row + to] = "-", side
                    name = f"move {'abc'[column]}{start // 3 + 1} to {'abc'[to]}{row + 1}"
                    options[name] = "".join(after)
        return options

    def _won(self, board: str, side: str) -> bool:
        far, other = (board[9:], "O") if side == "X" else (board[:3], "X")
        return side in far or not self._options(board, other)
