"""Operators over named facts: read from a model's text as data, and held against recorded play."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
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


def plain(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def read_operators(text: str, facts: Collection[str]) -> tuple[list[Operator], list[str]]:
    """The operators in a reply, and the names in it that are no facts."""
    names = {plain(fact): fact for fact in facts}
    operators, strange = [], []

    def literals(part: str) -> Literals:
        found = set()
        for words in filter(None, map(plain, re.split(r"[,;|]|\band\b", part))):
            bare = words if words in names else words.removeprefix("not ")
            if bare in names:
                found.add((names[bare], bare == words))
            elif bare not in ("nothing", "none"):
                strange.append(bare[:40])
        return frozenset(found)

    for line in text.lower().rpartition("</think>")[2].splitlines()[:MAX_LINES]:
        if match := _LINE.match(line[:1000]):
            known = len(strange)
            name = plain(re.sub(r"^\W*\d+[.)]", "", match[1]))[:60] or "act"
            operator = Operator(name, literals(match[2]), literals(match[3]))
            if len(strange) == known and operator.makes:
                operators.append(operator)
    return operators, list(dict.fromkeys(strange))


@dataclass
class Record:
    """How many steps were taken from each state, and how often each change happened."""

    facts: Sequence[str]
    steps: Counter[Facts] = field(default_factory=Counter)
    changes: Counter[tuple[Facts, Facts]] = field(default_factory=Counter)
    starts: dict[Facts, None] = field(default_factory=dict)

    def add(self, episode: Episode) -> None:
        self.starts[episode.seen[0]] = None
        self.steps.update(episode.seen[:-1])
        self.changes.update(pair for pair in pairwise(episode.seen) if pair[0] != pair[1])

    def said(self, state: Facts) -> str:
        return listed((fact, fact in state) for fact in self.facts)

    def uses(self, operator: Operator) -> dict[Facts, int]:
        """How often its change happened, in each recorded state where it applies."""
        results = ((state, operator.after(state)) for state in self.steps)
        return {state: self.changes[state, after] for state, after in results if after is not None}

    def refutation(self, operator: Operator) -> str | None:
        uses = self.uses(operator)
        rate = sum(uses.values()) / (sum(self.steps[s] for s, n in uses.items() if n) or 1)
        for state, count in uses.items():
            if not count and self.steps[state] * rate >= EXPECTED:
                return (
                    f'"{operator.name}" needs more. It never happened in {self.steps[state]} steps '
                    f"with: {self.said(state)}."
                )
        return None

    def unexplained(self, operators: Sequence[Operator]) -> Iterator[str]:
        for before, after in self.changes:
            if not any(operator.after(before) == after for operator in operators):
                change = listed((fact, fact in after) for fact in before ^ after)
                yield f"No operator makes exactly {change}, as happened with: {self.said(before)}."
