"""What the benchmark scripts share: resumable result files, and tables."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llmguide.hardware import cpu_name

RESULTS = Path(__file__).with_name("results")
STUDIES = Path(__file__).with_name("studies")
_PACKAGES = ("minigrid", "stable-baselines3", "torch", "numba", "transformers")

_SHARED = {"learning_rate": 1e-3, "gae_lambda": 0.7, "ent_coef": 0.05, "normalize_advantage": True}
FIXED: dict[str, dict[str, Any]] = {
    "ppo": {**_SHARED, "n_steps": 32, "batch_size": 128, "n_epochs": 4},
    "a2c": {**_SHARED, "n_steps": 8},
}
"""Settings that do not adapt, so that SB3's own classes take them."""
PUBLISHED_PPO = {
    **{"learning_rate": 1e-3, "gae_lambda": 0.95, "ent_coef": 0.01, "start_discount": 0.99},
    **{"n_steps": 128, "batch_size": 256, "n_epochs": 4},
}
"""Those of the MEDIC paper."""


class Results:
    """A JSON Lines file: a header, then one line for each finished measurement."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            versions = {name: version(name) for name in _PACKAGES}
            machine = f"{cpu_name()}, {os.cpu_count()} cores"
            self._append({"version": 1, "machine": machine, "packages": versions})
        self.rows: list[dict[str, Any]] = list(map(json.loads, path.read_text().splitlines()[1:]))

    def find(self, **key: Any) -> list[dict[str, Any]]:
        return [row for row in self.rows if all(row.get(k) == v for k, v in key.items())]

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        self._append(row)

    def _append(self, row: dict[str, Any]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(row, separators=(",", ":")) + "\n")


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def short_name(env: str) -> str:
    return env.split("-", 1)[1].removesuffix("-v0")
