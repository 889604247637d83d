"""The moves to mate with king and queen against king, by retrograde analysis."""

from __future__ import annotations

from functools import cache

import numpy as np

NEVER = 99


@cache
def mate_tables() -> tuple[np.ndarray, np.ndarray]:
    """White's moves to mate by [king, queen, black king], with White to move and with Black.

    Squares run from a1, b1 to h8. A draw, or a position that cannot arise, has `NEVER`.
    """
    rank, file = np.divmod(np.arange(64), 8)
    ranks, files = abs(rank[:, None] - rank), abs(file[:, None] - file)
    apart = np.maximum(ranks, files)
    line = (apart > 0) & ((ranks == 0) | (files == 0) | (ranks == files))
    steps = apart[:, None, :], apart[None, :, :]
    between = line[:, :, None] & line[:, None, :] & line[None] & (sum(steps) == apart[:, :, None])
    between &= ranks[:, None, :] + ranks[None] == ranks[:, :, None]
    between &= files[:, None, :] + files[None] == files[:, :, None]
    king, queen, black = np.ogrid[:64, :64, :64]
    attacked = line[queen, black] & ~between[queen, black, king]
    possible = (apart[king, black] > 1) & (queen != king) & (queen != black)
    safe = (apart[king, black] > 1) & ~attacked
    near = np.array([np.resize(np.flatnonzero(row == 1), 8) for row in apart])
    flights = safe[:, :, near]
    # By [queen, where it goes, king, black king].
    slides = line[:, :, None, None] & ~between[..., None] & ~between[:, :, None, :]
    stuck, never = ~flights.any(-1), np.int8(NEVER)
    white = np.full((64, 64, 64), never)
    while True:
        longest = np.where(flights, white[:, :, near], np.int8(0)).max(-1)
        to_reply = np.where(possible & (attacked | ~stuck), longest, never)
        by_queen = np.where(slides, to_reply.transpose(1, 0, 2)[None], never).min(1)
        soonest = np.minimum(to_reply[near].min(1), by_queen.transpose(1, 0, 2))
        found = np.where(possible & ~attacked, np.minimum(soonest + np.int8(1), never), never)
        if np.array_equal(found, white):
            return white, to_reply
        white = found
