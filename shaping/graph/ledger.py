"""Sums what a plan's tasks make and use up, to tell on paper which of them a state still needs.

It only saves time. Every way that it suggests is then tried in the problem itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from llmguide.shaping.graph.quantities import Quantities
from llmguide.shaping.graph.tasks import Task


class Ledger:
    """A task that makes nothing is never struck out.

    Args:
        effects: What each task adds to the quantities.
        final: The quantities at the end of the plan. Those that no task uses up are taken for
            tools or for the goal, and so are wanted.
    """

    def __init__(self, effects: Mapping[Task, Quantities], final: Quantities) -> None:
        self._effects = {task: list(effect.items()) for task, effect in effects.items()}
        self._made = {t: [(n, by) for n, by in e if by > 0] for t, e in self._effects.items()}
        self._spent = {name for effect in self._effects.values() for name, by in effect if by < 0}
        self._wanted = {name: n for name, n in final.items() if name not in self._spent}

    def trimmed(self, held: Quantities, tasks: Sequence[Task]) -> list[Task]:
        """`tasks`, less those whose products there are enough of.

        The earliest always goes first, so that a state on the way keeps the rest of the same way.
        """
        kept = list(tasks)
        while len(fewer := self._one_pass(held, kept)) < len(kept):
            kept = fewer
        return kept

    def _one_pass(self, held: Quantities, tasks: list[Task]) -> list[Task]:
        need, needs = dict(self._wanted), []
        for task in reversed(tasks):
            needs.append([(name, need.get(name, 0)) for name, _ in self._made.get(task, ())])
            for name, by in self._effects.get(task, ()):
                need[name] = max(need.get(name, 0) - by, 0)
        balance, kept = dict(held), []
        for index, task in enumerate(tasks[:-1]):
            later = needs.pop()
            if not later or any(balance.get(name, 0) < least for name, least in later):
                kept.append(task)
                self._enter(balance, task)
            elif len(later) < len(self._effects[task]):  # Its ingredients may now be spare.
                return kept + tasks[index + 1 :]
        return [*kept, tasks[-1]]

    def used_up(self, held: Quantities, tasks: Sequence[Task]) -> set[Task]:
        """Those of `tasks` of which one fewer would leave too little of something."""
        balance = dict(held)
        for task in tasks:
            self._enter(balance, task)
        return {task for task in tasks if any(self._scarce(balance, task))}

    def _scarce(self, balance: Quantities, task: Task) -> Iterable[bool]:
        return (n in self._spent and 0 <= balance[n] < by for n, by in self._made.get(task, ()))

    def _enter(self, balance: Quantities, task: Task) -> None:
        for name, by in self._effects.get(task, ()):
            balance[name] = balance.get(name, 0) + by
