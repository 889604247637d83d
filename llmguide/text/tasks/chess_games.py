"""Chess and its endgames, by python-chess's rules. That package is an extra, under the GPL."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from threading import Thread
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from llmguide.arguments import whole
from llmguide.core import InputError
from llmguide.inputs import extra
from llmguide.text.tasks.base import TextTask, TurnResult
from llmguide.text.tasks.mate_tables import mate_tables

if TYPE_CHECKING:
    import chess
    from chess import engine as uci
else:
    chess, uci = extra("chess", "text"), extra("chess.engine", "text")

_SPACED = str.maketrans({"/": "\n", **{str(count): "." * count for count in range(1, 9)}})


class Chess(TextTask[str]):
    """White sees a spaced-out FEN, a rank to a line, and answers in SAN.

    Mate pays 1. Being mated costs 1, and so does an illegal move, which changes nothing.

    Args:
        engine: A UCI program, such as "stockfish". Left out, Black moves at random.
        options: The engine's own options, such as `{"Skill Level": 0}`.
        nodes: How many positions the engine searches for each move.
        max_moves: The turns after which an episode is cut off.
    """

    rules = "You play White at chess. Give your move in standard algebraic notation."
    cases: Sequence[str] = (chess.STARTING_FEN,)
    limit_ends, noise, data_episodes = False, 0.2, 100
    _listed: dict[str, chess.Move]
    _engine: uci.SimpleEngine | None

    def __init__(
        self,
        engine: str | os.PathLike[str] | None = None,
        options: uci.ConfigMapping | None = None,
        nodes: int = 1000,
        max_moves: int = 60,
    ) -> None:
        super().__init__()
        self.limit = whole("max_moves", max_moves, 1, 10_000)
        self.worst, self._nodes = -float(self.limit), whole("nodes", nodes, 1, 10**10)
        self._program, self._options, self._engine = (
            _found(engine) if engine else None,
            options or {},
            None,
        )

    @property
    def best(self) -> float:
        """A bound in the whole game, and exact in the endgames."""
        return 1.0

    def actions(self) -> Sequence[str]:
        """With no + or #, which would give a mate away."""
        if not self._listed:
            self._listed = {self.board.san(m).rstrip("+#"): m for m in self.board.legal_moves}
        return tuple(self._listed)

    def expert(self) -> str:
        """Not the best: a mate in one, or else the most material, or else a check."""
        board, values = self.board, (0, 1, 3, 3, 5, 9, 0)

        def merit(move: chess.Move) -> float:
            gain: float = (
                values[board.piece_type_at(move.to_square) or 0] + values[move.promotion or 0]
            )
            board.push(move)
            check, risk = board.is_check(), board.is_attacked_by(chess.BLACK, move.to_square)
            gain += 100 * (check and board.is_checkmate()) + check / 2
            gain -= risk * values[board.piece_type_at(move.to_square) or 0]
            board.pop()
            return gain + self.np_random.random() / 4

        return self._choose(merit)

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
            self._engine = None

    def _choose(self, merit: Callable[[chess.Move], float]) -> str:
        return max(self.actions(), key=lambda name: merit(self._listed[name]))

    def _start(self, case: str) -> None:
        self.board, self._game = chess.Board(case), object()
        self._listed = {}

    def _act(self, text: str) -> TurnResult:
        board, move = self.board, None
        with suppress(ValueError):
            move = board.parse_san(text.replace(" ", "").rstrip(".!?"))
        if not move:  # A null move parses too.
            return TurnResult(-1)
        board.push(move)
        self._listed = {}
        if not board.is_game_over():
            board.push(self._engine_move(self._program) if self._program else self._defend())
        outcome = board.outcome()
        reward = {chess.WHITE: 1, chess.BLACK: -1, None: 0}[outcome.winner if outcome else None]
        return TurnResult(reward, outcome is not None, reward == 1)

    def _defend(self) -> chess.Move:
        moves = list(self.board.legal_moves)
        return moves[self.np_random.integers(len(moves))]

    def _engine_move(self, program: str) -> chess.Move:
        try:
            if self._engine is None:
                self._engine = _started(program)
                self._engine.configure(self._options)
            limit = uci.Limit(nodes=self._nodes)
            if move := self._engine.play(self.board, limit, game=self._game).move:
                return move
            raise uci.EngineError("it gave no move")
        except (uci.EngineError, OSError, TimeoutError) as error:
            self.close()
            raise InputError(
                f"The engine {program} failed ({error or 'no answer'}). Check that it speaks "
                "UCI, and check its options."
            ) from None

    def _observe(self) -> str:
        ranks, _, castling, passing, *_ = self.board.fen().split()
        rows = (" ".join(rank) for rank in ranks.translate(_SPACED).split("\n"))
        return "\n".join([*rows, f"w {castling} {passing}"])


def _started(program: str) -> uci.SimpleEngine:
    """From a daemon thread, as its own thread then is one, and cannot keep Python from ending."""
    found: list[uci.SimpleEngine | Exception] = []

    def start() -> None:
        try:
            found.append(uci.SimpleEngine.popen_uci(program))
        except Exception as error:
            found.append(error)

    thread = Thread(target=start, daemon=True)
    thread.start()
    thread.join()
    if isinstance(found[0], Exception):
        raise found[0]
    return found[0]


def _found(engine: str | os.PathLike[str]) -> str:
    """Debian puts games outside the PATH."""
    if not (program := shutil.which(engine) or shutil.which(engine, path="/usr/games")):
        raise InputError(f"The engine {engine} is not a program. Install it, or give its path.")
    return str(program)


@cache
def _endgames() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For training, and then for evaluation: 25 positions for each of mate in 1, 2, 3 and 4."""
    rng, white = np.random.default_rng(0), mate_tables()[0]
    drawn = [rng.permutation(np.argwhere(white == moves)) for moves in range(1, 5)]
    tested = [list(islice(filter(_only_after_a_blunder, each[25:]), 25)) for each in drawn]
    return _in_turn([each[:25] for each in drawn]), _in_turn(tested)


def _only_after_a_blunder(squares: np.ndarray) -> bool:
    """Whether Black had a better move, wherever its king came from. Perfect defence avoids it."""
    (white, black), (king, queen, other) = mate_tables(), squares.tolist()
    before = list(chess.SquareSet(chess.BB_KING_ATTACKS[other]))
    return bool((black[king, queen, before] != white[king, queen, other]).all())


def _in_turn(groups: Sequence[ArrayLike]) -> tuple[str, ...]:
    """One position of each group, and then the next of each, as FEN."""
    positions = []
    for squares in np.stack(groups, 1).reshape(-1, 3).tolist():
        board = chess.Board(None)
        board.set_piece_map(dict(zip(squares, map(chess.Piece.from_symbol, "KQk"), strict=True)))
        positions.append(board.fen())
    return tuple(positions)


class Endgames(Chess):
    """King and queen against king, from 100 positions in training and 100 others in evaluation.

    No game against perfect defence passes through one of the others.

    Args:
        engine: A UCI program, such as "stockfish". Left out, Black defends perfectly.
        options: The engine's own options, such as `{"Skill Level": 0}`.
        nodes: How many positions the engine searches for each move.
        max_moves: The turns after which an episode is cut off, 4 or more.
    """

    noise, data_episodes = 0.4, 1000

    def __init__(
        self,
        engine: str | os.PathLike[str] | None = None,
        options: uci.ConfigMapping | None = None,
        nodes: int = 1000,
        max_moves: int = 8,
    ) -> None:
        super().__init__(engine, options, nodes, whole("max_moves", max_moves, 4, 10_000))
        (self.cases, self.test_cases), self.holds_out = _endgames(), not engine

    def expert(self) -> str:
        return self._choose(lambda move: -self._left(move, 1))

    def _defend(self) -> chess.Move:
        return max(self.board.legal_moves, key=lambda move: self._left(move, 0))

    def _left(self, move: chess.Move, side: int) -> int:
        board = self.board
        squares = board.king(chess.WHITE), chess.lsb(board.queens), board.king(chess.BLACK)
        after = tuple(move.to_square if each == move.from_square else each for each in squares)
        return int(mate_tables()[side][after])
