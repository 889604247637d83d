"""LMRL-Gym's score (Abdulhai et al., 2023, arXiv:2311.18232)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from llmguide.text.episodes import Episode
from llmguide.text.game import PreferenceGame


class Anchors(NamedTuple):
    """The values of `metric` that score 0, 50 and 100."""

    metric: str
    worst: float
    data: float
    best: float

    def score(self, value: float) -> float:
        """Linear on each side of the data's mean, and not cut off. Perfect data scores 100."""
        if self.best - self.data < 1e-9:
            return 100 * (value - self.worst) / (self.best - self.worst)
        above = value > self.data or self.data - self.worst < 1e-9
        span = self.best - self.data if above else self.data - self.worst
        return 50 + 50 * (value - self.data) / span


def anchors_of(
    task: object, data: Sequence[Episode], game: PreferenceGame | None
) -> Anchors | None:
    """With preferences alone, they are win rates against a player who draws evenly."""
    worst, best = getattr(task, "worst", None), getattr(task, "best", None)
    if data and worst is not None and best is not None and best > worst:
        return Anchors("return", worst, float(np.mean([each.total for each in data])), best)
    if game is not None:
        least, most = game.win_rates_against(game.reference)
        return Anchors("win_rate", least, 0.5, most)
    return None
