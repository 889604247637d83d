"""Operators over named facts: read from a model's text as data, and held against recorded play."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from llmguide.abstractions.episodes import Episode

MAX_LINES = 200
EXPECTED = 5
"""An operator is refuted where it never worked, although its rate elsewhere predicts this many."""

Facts = frozenset[str]
Literals = frozenset[tuple[str, bool]]

_LINE = re.compile(r"(.*?)\bneeds?\W*:(.*?)\bmakes?\W*:(.*)")
_RUNS_ON = re.compile(
    r"\W*(?:facts:|no operator |it (?:never )?happened |alternativ|another |or\b)"
)


class Operator(NamedTuple):
    name: str
    needs: Literals
    makes: Literals

    def after(self, state: Facts) -> Facts | None:
        """None where it does not apply, or changes nothing."""
        if any((fact in state) != value for fact, value in self.needs):
            return None
        added = {fact for fact, value in self.makes if value}
        result = state - {fact for fact, _ in self.makes} | added
        return None if result == state else result

    def __str__(self) -> str:
        return f"{self.name} | needs: {listed(self.needs)} | makes: {listed(self.makes)}"


def listed(literals: Iterable[tuple[str, bool]]) -> str:
    return ", ".join("not " * (not value) + fact for fact, value in sorted(literals)) or "nothing"


def plain_name(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def read_operators(text: str, facts: Collection[str]) -> list[Operator]:
    """An answer's first set of operators. A line that names anything but `facts` is not one."""
    names = {plain_name(fact): fact for fact in facts}

    def literals(part: str) -> Literals:
        listed = set(map(plain_name, re.split(r"[,;|]|\band\b", part))) - {"", "nothing", "none"}
        return frozenset(
            (names[words], True) if words in names else (names[words.removeprefix("not ")], False)
            for words in listed
        )

    operators: list[Operator] = []
    for line in text.lower().splitlines()[:MAX_LINES]:
        if operators and _RUNS_ON.match(line):
            break
        if match := _LINE.match(line[:1000]):
            name = plain_name(re.sub(r"^\W*(?:\d+[.)]|answer\W*:)", "", match[1]))[:60] or "act"
            with suppress(KeyError):
                operators.append(Operator(name, literals(match[2]), literals(match[3])))
    return [each for each in operators if each.makes]


@dataclass
class RecordedPlay:
    """How many steps were taken from each state, and how often each change happened."""

    steps: Counter[Facts] = field(default_factory=Counter)
    changes: Counter[tuple[Facts, Facts]] = field(default_factory=Counter)
    starts: dict[Facts, None] = field(default_factory=dict)

    def add(self, episode: Episode[Facts]) -> None:
        self.starts[episode.readings[0]] = None
        self.steps.update(episode.readings[:-1])
        self.changes.update(pair for pair in pairwise(episode.readings) if pair[0] != pair[1])

    def uses(self, operator: Operator) -> dict[Facts, int]:
        """How often its change happened, in each recorded state where it applies."""
        results = ((state, operator.after(state)) for state in self.steps)
        return {state: self.changes[state, after] for state, after in results if after is not None}

    def refuted_in(self, operator: Operator) -> Facts | None:
        uses = self.uses(operator)
        rate = sum(uses.values()) / (sum(self.steps[s] for s, n in uses.items() if n) or 1)
        idle = (s for s, count in uses.items() if not count and self.steps[s] * rate >= EXPECTED)
        return next(idle, None)

    def objections(self, operators: Sequence[Operator], goal: Facts) -> Iterator[str]:
        """Changes that no operator makes, and then facts of the goal that none leads to."""
        refuted = {each: self.refuted_in(each) for each in operators}
        sound = [each for each, state in refuted.items() if state is None]
        for before, after in self.changes:
            if not any(each.after(before) == after for each in sound):
                wrong = (state for each, state in refuted.items() if each.after(before) == after)
                lines = [f"It happened with: {_facts_text(before)}"]
                lines += dict.fromkeys(
                    f"It never happened with: {_facts_text(state)}" for state in wrong
                )
                change = listed((fact, fact in after) for fact in before ^ after)
                yield "\n".join([*lines, f"No operator makes: {change}"])
        for start in self.starts:
            nearest = min(_reachable(start, sound), key=lambda state: len(goal - state))
            if missing := goal - nearest:
                yield f"No operator makes: {min(missing)}"
                return


def _facts_text(state: Facts | None) -> str:
    return listed((fact, True) for fact in state or ())


def _reachable(start: Facts, operators: Sequence[Operator]) -> list[Facts]:
    seen, queue = {start}, [start]
    for state in queue:
        for operator in operators:
            if (after := operator.after(state)) is not None and after not in seen:
                seen.add(after)
                queue.append(after)
    return queue
