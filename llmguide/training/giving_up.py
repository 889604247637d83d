"""Tells which episodes have no hope left, and when they may be ended before their time limit."""

from __future__ import annotations

import numpy as np

LEAST_PROOFS = 8
"""So many hopeless episodes in a row must have run to their end for nothing, before one is cut."""
CHECK_EVERY = 16
"""One in so many still runs to its end, which shows whether that has changed."""


class GivingUp:
    """A dead end with a long time limit can take nine steps in ten, and those teach nothing.

    An episode is cut short only where it would, by all that was seen, have ended as it stands: a
    failure, with no more reward and no more progress. So the logs say what they would have said.

    Attributes:
        hopeless: For each env, whether its episode was given up.
    """

    def __init__(self, n_envs: int) -> None:
        self.hopeless, self._to_cut, self._cut = np.zeros((3, n_envs), bool)
        self._ages, self._returns = np.zeros((2, n_envs))
        self._proofs = self._given_up = 0

    def give_up(self, env: int, task_return: float) -> None:
        self._given_up += 1
        self.hopeless[env], self._ages[env], self._returns[env] = True, 0, task_return
        self._to_cut[env] = self._given_up % CHECK_EVERY != 0

    def watch(self, ages: np.ndarray) -> None:
        """`ages` has each env's steps since its last progress."""
        if (recovered := self.hopeless & (ages < self._ages)).any():
            self._proofs, self._to_cut[recovered], self._returns[recovered] = 0, False, np.nan
        self._ages = ages.copy()

    def due(self) -> list[int]:
        """The envs whose episodes may be cut now. Each is named once."""
        due = self._to_cut & (self._proofs >= LEAST_PROOFS)
        self._to_cut &= ~due
        return due.nonzero()[0].tolist()

    def was_cut(self, env: int) -> None:
        self._cut[env] = True

    def ended(self, env: int, failed: bool, task_return: float) -> None:
        if self.hopeless[env] and not self._cut[env]:
            for_nothing = failed and task_return == self._returns[env]
            self._proofs = self._proofs + 1 if for_nothing else 0
        self.hopeless[env] = self._to_cut[env] = self._cut[env] = False
