"""Keeps one env's states as rows, and hands them on in stretches to be learned from."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from llmguide.abstractions.described.names import Layout
from llmguide.abstractions.described.variables import Reader
from llmguide.abstractions.jit import kernel
from llmguide.core import InputError, Observation, Record

STRETCH = 128
LARGEST = 1e30


class Stretch(NamedTuple):
    """Some steps of one episode.

    Attributes:
        start: The episode's first row.
        rows: The state before the first of these steps, and then that after each.
        ending: Whether the episode has no more.
        step_reward: The reward of an ordinary step among them.
        goal_worth: If its first success is among them: what that paid, and whether it went on.
    """

    start: np.ndarray
    rows: np.ndarray
    ending: bool
    step_reward: float
    goal_worth: tuple[float, bool] | None


class Recorder:
    """`row` is the present state. It is never written to again."""

    def __init__(
        self, reader: Reader, outbox: deque[Stretch] | None, obs: Observation, info: Record
    ) -> None:
        self._reader, self._outbox = reader, outbox
        self._begin(np.full(reader.layout.width, -np.inf, np.float32))
        self._write(0, 0, obs, info, False)
        self.start = self.row.copy()

    def _begin(self, first: np.ndarray) -> None:
        self._rows = np.empty((STRETCH + 1, len(first)), np.float32)
        self._rows[0], self._rewards = first, list[float]()
        self._goal_worth: tuple[float, bool] | None = None

    def step(
        self, obs: Observation, info: Record, reward: float, won: bool, terminated: bool
    ) -> None:
        last = len(self._rewards)
        if won and not self.row[2 * self._reader.layout.size]:
            self._goal_worth = reward, not terminated
        self._write(last, last + 1, obs, info, won)
        self._rewards.append(reward)
        if last + 1 == STRETCH:
            self.hand_on(False)

    def hand_on(self, ending: bool) -> None:
        count = len(self._rewards)
        if self._outbox is not None:
            usual = sorted(self._rewards)[(count - 1) // 2] if count else 0.0
            rows = self._rows[: count + 1]
            self._outbox.append(Stretch(self.start, rows, ending, usual, self._goal_worth))
        self._begin(self.row)

    def _write(self, last: int, at: int, obs: Observation, info: Record, won: bool) -> None:
        reader = self._reader
        numbers = reader(obs, info)
        faulty = _write_row(
            self._rows, last, at, numbers, reader.values, reader.coordinates, reader.is_point, won
        )
        if faulty:
            raise _not_finite(reader.layout, faulty)
        self.row = self._rows[at]


def _not_finite(layout: Layout, variable: int) -> InputError:
    advice = "Give None where it is out of sight" if variable in layout.points else "Mend it"
    return InputError(
        f"The variable {layout.name(variable)!r} is None, NaN or larger than {LARGEST:g}. {advice}."
    )


@kernel
def _write_row(
    rows: np.ndarray,
    last: int,
    at: int,
    numbers: np.ndarray,
    values: np.ndarray,
    coordinates: np.ndarray,
    is_point: np.ndarray,
    won: bool,
) -> int:
    """Gives the number of a variable that is not finite, or 0."""
    row, size = rows[at], len(values) + 1
    for place in range(len(coordinates)):
        row[4 * size + place] = numbers[coordinates[place]] if coordinates[place] >= 0 else np.nan
        if abs(row[4 * size + place]) > LARGEST:
            return np.flatnonzero(is_point)[place * is_point.sum() // len(coordinates)] + 1
    row[0] = won
    for variable in range(1, size):
        value = numbers[values[variable - 1]]
        if abs(value) > LARGEST or (np.isnan(value) and not is_point[variable - 1]):
            return variable
        row[variable] = (not np.isnan(value)) if is_point[variable - 1] else value
    for variable in range(size):
        row[size + variable] = -row[variable]
    for feature in range(2 * size):
        row[2 * size + feature] = max(row[feature], rows[last, 2 * size + feature])
    return 0
