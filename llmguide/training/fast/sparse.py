"""Observations kept as their non-zero entries."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.jit import kernel

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The starts, columns and entries of `SparseRows`."""


class SparseRows:
    """A matrix in compressed-row form, written from the top down.

    Row r has `entries[starts[r] : starts[r + 1]]` in the same slice of `columns`.

    Args:
        height: The most rows that it will hold.
        width: The number of columns.
    """

    def __init__(self, height: int, width: int) -> None:
        self.width = width
        self.starts = np.zeros(height + 1, np.int64)
        self.columns = np.empty(0, np.uint32)
        self.entries = np.empty(0, np.float32)

    @property
    def arrays(self) -> Rows:
        return self.starts, self.columns, self.entries

    def write(self, first: int, rows: np.ndarray) -> Rows:
        """Put `rows` at row `first` and below. What lay further down is lost."""
        rows = np.ascontiguousarray(rows, np.float32).reshape(len(rows), self.width)
        written = _compress(rows, first, self.starts, self.columns, self.entries)
        while written < len(rows):
            self.reserve(first + written, self.width)
            written += _compress(
                rows[written:], first + written, self.starts, self.columns, self.entries
            )
        return self.arrays

    def reserve(self, first: int, count: int) -> None:
        """Make room for `count` entries from the row `first` on."""
        if (size := self.starts[first] + count) > len(self.columns):
            size += len(self.columns)
            columns, entries = np.empty(size, np.uint32), np.empty(size, np.float32)
            columns[: len(self.columns)], entries[: len(self.columns)] = self.columns, self.entries
            self.columns, self.entries = columns, entries

    def used_columns(self) -> np.ndarray:
        """A flag for each column, which says that some row has an entry in it."""
        used = np.zeros(self.width, bool)
        used[self.columns[: self.starts[-1]]] = True
        return used

    def dense(self, height: int) -> np.ndarray:
        """The first `height` rows as an ordinary array."""
        matrix = np.zeros((height, self.width), np.float32)
        rows = np.repeat(np.arange(height), np.diff(self.starts[: height + 1]))
        matrix[rows, self.columns[: len(rows)]] = self.entries[: len(rows)]
        return matrix


@kernel
def _compress(
    rows: np.ndarray, first: int, starts: np.ndarray, columns: np.ndarray, entries: np.ndarray
) -> int:
    """Write as many of `rows` as are sure to fit, and return how many."""
    height, width = rows.shape
    end = starts[first]
    for row in range(height):
        if end + width > len(columns):
            return row
        for column in range(width):
            if rows[row, column] != 0:
                columns[end], entries[end] = column, rows[row, column]
                end += 1
        starts[first + row + 1] = end
    return height
