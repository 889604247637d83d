"""The part of the data that an offline learner does not learn from, and its measures there."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from llmguide.core import InputError
from llmguide.text.episodes import Episode

EVERY = 50
"""The updates from one measurement to the next."""
BATCHES = 4
"""A measurement reads at most this many batches of turns, spread evenly over the episodes."""


def split(episodes: Sequence[Episode], share: float) -> tuple[list[Episode], list[Episode]]:
    """Those to learn from, and those held out. Whole episodes are drawn, alike for each seed."""
    count = int(share * len(episodes) + 1e-9)
    if episodes and count == len(episodes):
        raise InputError("validation=1 holds out all of the data. Use a share such as 0.1.")
    held = set(np.random.default_rng(0).permutation(len(episodes))[:count].tolist())
    kept = [each for place, each in enumerate(episodes) if place not in held]
    return kept, [episodes[place] for place in sorted(held)]


def spread_rows(count: int, batch_size: int) -> list[np.ndarray]:
    """Which of `count` turns a measurement reads, in batches."""
    rows = np.linspace(0, count - 1, min(count, BATCHES * batch_size)).astype(int)
    return [rows[first : first + batch_size] for first in range(0, len(rows), batch_size)]
