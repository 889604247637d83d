"""A run's evaluations, which it makes as it trains."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Curve:
    """It takes an evaluation of `episodes` before training, and once each of `marks` is passed.

    The last mark is the run's budget, and the curve ends exactly there.
    """

    marks: Sequence[float]
    episodes: int
    metrics: dict[str, list[float]] = field(default_factory=dict)
    _passed: int = -1

    def update(self, step: int, evaluate: Callable[[], Mapping[str, float | None]]) -> None:
        if (passed := bisect_right(self.marks, step)) > self._passed:
            self._passed, earlier = passed, len(self.metrics.get("step", ()))
            for name, value in {"step": step, **evaluate()}.items():
                if value is not None:  # Before an env first sets its flag, nothing has succeeded.
                    self.metrics.setdefault(name, [0.0] * earlier).append(value)
