"""A checkpoint's replay buffer, without the observations that it has not yet been given."""

from __future__ import annotations

import copy
import gzip
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from llmguide.training.replay import ShapedReplay

NAME = "replay.pkl.gz"
_LARGE = ("observations", "next_observations")


def save_replay(model: Any, folder: Path) -> None:
    if (buffer := getattr(model, "replay_buffer", None)) is None:
        return
    short, rows = copy.copy(buffer), buffer.size() + 1
    for name in vars(short).keys() & _LARGE:
        stored = getattr(short, name)
        parts = stored.items() if isinstance(stored, dict) else ()
        setattr(short, name, {key: part[:rows] for key, part in parts} or stored[:rows])
    with gzip.open(folder / NAME, "wb", compresslevel=1) as file:
        pickle.dump(short, file, protocol=5)


def load_replay(model: Any, folder: Path, new_episodes: bool) -> None:
    if (blank := getattr(model, "replay_buffer", None)) is None:
        return
    cut = new_episodes and not isinstance(blank, ShapedReplay)  # Ours ends its episodes itself.
    with io.BufferedReader(gzip.open(folder / NAME)) as file:
        model.load_replay_buffer(file, truncate_last_traj=cut)
    buffer = model.replay_buffer
    for name in vars(buffer).keys() & _LARGE:
        setattr(buffer, name, _filled(getattr(blank, name), getattr(buffer, name)))


def _filled(blank: Any, short: Any) -> dict[str, Any] | np.ndarray:
    if isinstance(blank, dict):
        return {key: _filled(part, short[key]) for key, part in blank.items()}
    blank[: len(short)] = short
    return blank
