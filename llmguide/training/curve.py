"""A run's evaluations, which it makes as it trains."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Curve:
    """It takes an evaluation of `episodes` before training, and once each of `marks` is passed."""

    marks: Sequence[float]
    episodes: int
    metrics: dict[str, list[float]] = field(default_factory=dict)
    _passed: int = -1

    def update(self, step: int, evaluate: Callable[[], Mapping[str, float]]) -> None:
        if (passed := bisect_right(self.marks, step)) > self._passed:
            self._passed = passed
            for name, value in {"step": step, **evaluate()}.items():
                self.metrics.setdefault(name, []).append(value)
