"""The FF heuristic (Hoffmann and Nebel, 2001): a plan for the problem in which nothing is lost."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from llmguide.abstractions.graph.pddl.grounding import Condition, Operator, bits


class Relaxation:
    """Rules over nodes. A node is a fact's being true, its being false, or a choice's being met."""

    def __init__(self, operators: Sequence[Operator], goal: Condition) -> None:
        self._nodes: dict[Hashable, int] = {}
        self._rules: list[tuple[list[int], list[int], Operator | None]] = []
        self._goal = set(self._needs(goal))
        for operator in operators:
            needs = self._needs(operator.precondition)
            for condition, adds, deletes in operator.effects:
                gives = self._needs(Condition(adds, deletes & ~adds))
                self._rules.append((sorted({*needs, *self._needs(condition)}), gives, operator))
        self._users = defaultdict(list)
        for number, (needs, _, _) in enumerate(self._rules):
            for node in needs or [-1]:
                self._users[node].append(number)
        self._counts = [len(needs) or 1 for needs, _, _ in self._rules]
        self._literals = [
            (*key, node) for key, node in self._nodes.items() if type(key) is _Literal
        ]

    def _needs(self, condition: Condition) -> list[int]:
        literals = [_Literal((bit, 1)) for bit in bits(condition.true)]
        literals += [_Literal((bit, 0)) for bit in bits(condition.false)]
        for choice in condition.choices:
            if choice not in self._nodes:
                node = self._nodes[choice] = len(self._nodes)
                for each in choice:
                    self._rules.append((self._needs(each), [node], None))
        keys = (*literals, *dict.fromkeys(condition.choices))
        return [self._nodes.setdefault(key, len(self._nodes)) for key in keys]

    def estimate(self, state: int) -> tuple[float, set[str]]:
        """The relaxed plan's length, which is infinite in a dead end, and its actions."""
        queue = [-1, *(node for bit, value, node in self._literals if state >> bit & 1 == value)]
        makers: dict[int, int | None] = dict.fromkeys(queue)
        counts, rules, users = self._counts.copy(), self._rules, self._users
        missing = self._goal.difference(makers)
        for node in queue:  # It grows as it is read, breadth first.
            if not missing:
                break
            for rule in users.get(node, ()):
                counts[rule] -= 1
                if not counts[rule]:
                    for made in rules[rule][1]:
                        if made not in makers:
                            makers[made] = rule
                            queue.append(made)
                            missing.discard(made)
        if missing:
            return math.inf, set()
        names, wanted = set(), list(self._goal)
        while wanted:
            if (maker := makers.pop(wanted.pop(), None)) is not None:
                needs, _, operator = rules[maker]
                wanted += needs
                if operator:
                    names.add(operator.name)
        return len(names), names


class _Literal(tuple[int, int]):
    """A fact's bit, and its value."""
