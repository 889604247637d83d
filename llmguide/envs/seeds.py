"""The seeds of a run's levels."""

from __future__ import annotations

import secrets

import numpy as np

from llmguide.abstractions.episodes import FIRST_TRAINING_SEED
from llmguide.arguments import MAX_SEED, whole


def chosen_seed(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else whole("seed", seed, 0, MAX_SEED)


def training_seeds(seed: int, count: int) -> np.ndarray:
    """Level seeds that have nothing in common with those of any other `seed`."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(3,)))
    return rng.integers(FIRST_TRAINING_SEED, 2**63, count)
