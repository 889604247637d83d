"""An arm's search space: the learner's default, with the study file's changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from llmguide.arguments import flag, keyed, number, spelled_as_key, unknown
from llmguide.core import InputError
from llmguide.numerals import amount, shown
from llmguide.studies.arms import Arm
from llmguide.training.algorithm import Algorithm

MOST_CHOICES = 100
_OF_THE_TASK = ("success", "goal", "slip", "held_out", "levels")


class Range:
    """From a list of choices, or a table with `low` and `high`, and maybe `log`."""

    distribution: BaseDistribution

    def __init__(self, name: str, given: object) -> None:
        self._choices: list[object] | None = None
        if isinstance(given, list | tuple) and 1 <= len(given) <= MOST_CHOICES:
            self._choices = self.extremes = list(map(amount, given))
            self.distribution = CategoricalDistribution(range(len(given)))
            self.words = ", ".join(map(str, self._choices))
            return
        table = keyed(given) if isinstance(given, Mapping) else {}
        for key in table.keys() - {"low", "high", "log"}:
            raise unknown(f"key of the range of {name}", key, ("low", "high", "log"))
        if not table.keys() >= {"low", "high"}:
            raise InputError(
                f"{name} must be a list of up to {MOST_CHOICES} choices, a table such as "
                f"{{ low = 1e-4, high = 1e-2, log = true }}, or false, not {shown(given)}."
            )
        self.extremes = ends = [amount(table[end]) for end in ("low", "high")]
        log = flag(f"{name}.log", table.get("log", False))
        low, high = (number(f"An end of {name}", end, -1e15, 1e15) for end in ends)
        if low >= high or (log and low <= 0):
            raise InputError(f"{name} needs a low below its high, and with log above 0.")
        whole = all(isinstance(end, int) for end in ends) and high - low > 1
        kind: Any = IntDistribution if whole else FloatDistribution
        self.distribution = kind(low, high, log=log)
        self.words = f"{low:g} to {high:g}" + ", on a log scale" * log

    def value(self, drawn: Any) -> object:
        """A real number keeps three digits, so that a paper can print the very value."""
        if self._choices is not None:
            return self._choices[drawn]
        if isinstance(drawn, int):
            return drawn
        low, high = cast(list[float], self.extremes)
        return min(max(float(f"{drawn:.3g}"), low), high)


def space_of(arm: Arm, algorithm: Algorithm) -> dict[str, Range]:
    """A value that the file sets is left alone, unless a `space` beside it or below it names it.

    In a `space`, a table named as a learner holds for that one alone.
    """
    space = dict(algorithm.space)
    for table in (arm.shared, arm.own):
        space = {k: v for k, v in space.items() if k not in arm.names_set(table, algorithm)}
        given = _table(table.get("space", {}))
        space |= {name: each for name, each in given.items() if name not in arm.names}
        space |= _table(given.get(spelled_as_key(algorithm.name), {}))
    for name in space.keys() & _OF_THE_TASK:
        raise InputError(f"{name} belongs to the task, and tuning it would change that. Remove it.")
    return {name: Range(name, each) for name, each in space.items() if each is not False}


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InputError(
            f"It must be a table, such as {{ n_epochs = [4, 8] }}, not {shown(value)}."
        )
    return keyed(value)
