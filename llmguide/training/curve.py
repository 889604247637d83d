"""A run's evaluations, which it makes as it trains."""

from __future__ import annotations

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Curve:
    """It takes an evaluation of `episodes` before training, and once each of `marks` is passed.

    The last mark is the run's budget, and the curve ends exactly there.

    Attributes:
        first_level: The seed of the first episode. The others count up from it.
        times: The run's wall time at each evaluation, which counts from `started`.
    """

    marks: Sequence[float]
    episodes: int
    first_level: int = 0
    metrics: dict[str, list[float]] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    def update(self, step: int, evaluate: Callable[[], Mapping[str, float | None]]) -> None:
        steps = self.metrics.get("step")
        if not steps or bisect_right(self.marks, step) > bisect_right(self.marks, steps[-1]):
            for name, value in {"step": step, **evaluate()}.items():
                if value is not None:  # Before an env first sets its flag, nothing has succeeded.
                    self.metrics.setdefault(name, [0.0] * len(self.times)).append(value)
            self.times.append(round(time.perf_counter() - self.started, 3))

    def take_up(self, metrics: Mapping[str, list[float]], times: list[float]) -> None:
        """An earlier part of this run, whose marks may have been others.

        Only the first evaluation at or after each mark is kept, so that this run has no more
        chances to pass a threshold than one that starts afresh.
        """
        found = {bisect_left(metrics.get("step", []), mark) for mark in (0, *self.marks)}
        kept = sorted(found - {len(times)})
        self.metrics = {name: [values[n] for n in kept] for name, values in metrics.items()}
        self.times = [times[n] for n in kept]
