"""The task's own result of each episode."""

from __future__ import annotations

import csv
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np

from llmguide.arguments import one_of
from llmguide.core import InputError, Record
from llmguide.success import FROM_FLAG, HOW_TO_GIVE

WINDOW = 100


@dataclass
class Episodes:
    """A run's finished episodes.

    Attributes:
        steps: The run's step count at each ending.
        returns: The sum of the task's own rewards in each.
        successes: Whether each succeeded, or None for each where success is unknown.
        success_from: What told a success, in words. It is None where success is unknown.
        achievements: Their names, in an env that reports any, as Crafter does.
        unlocked: For each episode, whether it earned each of them.
    """

    steps: list[int] = field(default_factory=list, repr=False)
    returns: list[float] = field(default_factory=list, repr=False)
    successes: list[bool | None] = field(default_factory=list, repr=False)
    unlocked: list[tuple[bool, ...]] = field(default_factory=list, repr=False)
    achievements: tuple[str, ...] = field(default=(), repr=False)
    success_from: str | None = None

    def __len__(self) -> int:
        return len(self.steps)

    def add(self, step: int, final_info: Record) -> None:
        own = final_info["llmguide"]
        self.steps.append(step)
        self.returns.append(own["task_return"])
        self._note_source(source := own["success_from"])
        self.successes.append(own["success"] if source == self.success_from else False)
        if isinstance(counts := final_info.get("achievements"), Mapping):
            self.achievements = self.achievements or tuple(counts)
            self.unlocked.append(tuple(bool(counts.get(name)) for name in self.achievements))

    def write(self, path: Path) -> None:
        """As CSV, with a column for each achievement after the step, the return and the success."""
        flags = (None if won is None else int(won) for won in self.successes)
        rows = zip_longest(
            self.steps, self.returns, flags, *np.array(self.unlocked, int).T.tolist()
        )
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("step", "return", "success", *self.achievements), *rows])

    def read(self, path: Path, success_from: str | None) -> None:
        """Take up what `write` wrote."""
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        self.achievements, self.success_from = tuple(header[3:]), success_from
        self.steps, self.returns = [int(row[0]) for row in rows], [float(row[1]) for row in rows]
        self.successes = [row[2] == "1" if row[2] else None for row in rows]
        self.unlocked = [tuple(n == "1" for n in row[3:]) for row in rows if any(row[3:])]

    def _note_source(self, source: str | None) -> None:
        """An env may set its flag in some episodes only. Once it has, that flag alone counts."""
        if source != self.success_from and (self.success_from is None or source == FROM_FLAG):
            self.successes[:], self.success_from = [False] * len(self.successes), source

    def achievement_rates(self, until: float = np.inf) -> dict[str, float]:
        """The percentage that earned each achievement, of the episodes that ended by `until`.

        Args:
            until: A step of the run. Left out, all episodes count.
        """
        rows = self.unlocked[: bisect_right(self.steps, until)]
        rates = (100 * np.mean(rows, 0)).tolist() if rows else []
        return dict(zip(self.achievements, rates, strict=False))

    def score(self, until: float = np.inf) -> float:
        """Crafter's score of `achievement_rates`.

        Args:
            until: A step of the run. Left out, all episodes count.
        """
        if not (rates := self.achievement_rates(until)):
            raise InputError("There is no score: no episode that reports achievements has ended.")
        return score_of(rates)

    def curve(self, metric: str = "return") -> np.ndarray:
        """After each episode, the mean of the last 100, or of all so far.

        Args:
            metric: "return", or "success" where that is known.
        """
        is_return = one_of("metric", metric, ("return", "success")) == "return"
        if not is_return and self.successes[-1:] == [None]:
            raise InputError(f"Success is unknown in this env, so use the return. {HOW_TO_GIVE}.")
        totals = np.cumsum(np.array([0, *(self.returns if is_return else self.successes)], float))
        ends = np.arange(1, len(totals))
        starts = np.maximum(ends - WINDOW, 0)
        return (totals[ends] - totals[starts]) / (ends - starts)

    def steps_to(self, threshold: float = 0.9, metric: str = "return") -> int | None:
        """The step at which a full window of 100 episodes first averaged `threshold`, if any.

        Args:
            threshold: The mean that counts as solved.
            metric: "return" or "success".
        """
        reached = np.flatnonzero(self.curve(metric)[WINDOW - 1 :] >= threshold)
        return self.steps[reached[0] + WINDOW - 1] if len(reached) else None


def score_of(rates: Mapping[str, float]) -> float:
    """exp(mean(ln(1 + sᵢ))) − 1 of the rates sᵢ in percent (Hafner, 2022, arXiv:2109.06780)."""
    return float(np.expm1(np.log1p(list(rates.values())).mean()))
