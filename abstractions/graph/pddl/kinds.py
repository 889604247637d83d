"""Finds the counts in a PDDL problem, and the actions that differ only in their levels.

PDDL has no numbers, so "(chop n0 n1)" and "(chop n1 n2)" are two actions, and a plan that names the
first cannot be taken up again with one log in hand. They are of one *kind*.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from operator import or_

from llmguide.abstractions.graph.pddl.grounding import ALWAYS, Operator, bits
from llmguide.abstractions.graph.pddl.model import Atom

Variable = dict[int, str]
"""Facts that differ in one word, and of which exactly one always holds: each bit, with its word."""


class Kinds:
    """A kind is known by the name of its first action.

    Attributes:
        of: The kind of each action that is not alone in it.
    """

    def __init__(self, facts: Sequence[Atom], operators: Sequence[Operator], initial: int) -> None:
        plain = [each for each in operators if [e[0] for e in each.effects] == [ALWAYS]]
        variables = {_mask(each): each for each in _variables(facts, plain, initial)}
        self.of: dict[str, str] = {}
        self._members = {each.name: (0, {0: each}) for each in operators}
        self._levels: dict[int, tuple[Hashable, int]] = {}
        for masks, members in _groups(plain, list(variables)):
            read = reduce(or_, masks, 0)
            by_levels = {each.precondition.true & read: each for each in members}
            if 1 < len(members) == len(by_levels):  # Else a state has a choice among them.
                self._members[members[0].name] = read, by_levels
                self.of |= {each.name: members[0].name for each in members}
                for mask in masks:
                    numbers = [re.findall(r"\d{1,9}", word) for word in variables[mask].values()]
                    for bit, found in zip(variables[mask], numbers, strict=True):
                        if all(numbers):
                            self._levels[bit] = ("count", mask), int(found[-1])

    def member(self, state: int, kind: str) -> Operator | None:
        """The action of a kind that fits the levels of `state`."""
        read, by_levels = self._members.get(kind, (0, {}))
        return by_levels.get(state & read)

    def quantities(self, state: int) -> dict[Hashable, float]:
        """A count has the number in the name of its level, and any other true fact has 1."""
        return dict(self._levels.get(bit, (bit, 1)) for bit in bits(state))


def _groups(
    operators: Sequence[Operator], masks: Sequence[int]
) -> Iterator[tuple[list[int], list[Operator]]]:
    """Actions that read and change the same variables and do the same besides, with those masks."""
    mask_of = {bit: mask for mask in masks for bit in bits(mask)}
    groups: dict[tuple[frozenset[int], Hashable], list[Operator]] = defaultdict(list)
    for operator in operators:
        _, adds, deletes = operator.effects[0]
        read = frozenset(mask_of[bit] for bit in bits(operator.precondition.true) if bit in mask_of)
        moved, others = frozenset(m for m in read if m & adds), ~reduce(or_, read, 0)
        verb = re.sub(r"\d+", "", operator.name.split()[0])
        groups[read, (verb, moved, adds & others, deletes & others)].append(operator)
    return ((sorted(read), members) for (read, _), members in groups.items())


def _variables(
    facts: Sequence[Atom], operators: Sequence[Operator], initial: int
) -> Iterator[Variable]:
    alike: dict[Hashable, Variable] = defaultdict(dict)
    for bit, fact in enumerate(facts):
        words = [*re.split(r"(\d+)", fact.name), *fact.terms]
        for gap in range(1, len(words)):
            alike[(*words[:gap], None, *words[gap + 1 :])][bit] = words[gap]
    changes = {each.effects[0][1:] for each in operators}
    for variable in alike.values():
        if len(variable) > 1 and ((mask := _mask(variable)) & initial).bit_count() == 1:
            counts = (((a & mask).bit_count(), (d & mask).bit_count()) for a, d in changes)
            if all(each in ((0, 0), (1, 1)) for each in counts):
                yield variable


def _mask(variable: Variable) -> int:
    return sum(1 << bit for bit in variable)
