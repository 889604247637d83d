"""One episode's problem: which steps of the agenda are still to do, and what each waits for."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from llmguide.abstractions.described.agenda import Agenda
from llmguide.abstractions.described.names import GOAL
from llmguide.abstractions.described.recorder import Stretch
from llmguide.core import Level, Violation, Wording

Done = frozenset[str]


@dataclass(frozen=True, eq=False)
class DescribedProblem:
    """A state is the set of the steps that are done. A step may take many of the env's.

    Attributes:
        start: The episode's first row.
        news: The experience that its envs have had since their last problem.
        exploring: As in `Potential`.
    """

    sentence: str
    agenda: Agenda
    start: np.ndarray
    news: tuple[Stretch, ...] = field(default=(), repr=False)
    exploring: float = 0.0
    family = "described"
    initial, no_dead_ends = Done(), True
    wording = Wording("Do each step after those that it needs.")

    @property
    def level(self) -> Level:
        return "subgoals"

    @cached_property
    def waits_for(self) -> dict[str, Done]:
        """For each step that is to do, in an order that can be followed."""
        agenda, status = self.agenda, self.agenda.rises_left(self.start, self.start)[1]
        pending = zip(agenda.rules, agenda.phrases, status.tolist(), strict=True)
        phrases = {feature: phrase for feature, phrase, to_do in pending if to_do}
        found = {
            phrase: Done(
                phrases[n.feature] for n in agenda.rules[each].needs if n.feature in phrases
            )
            for each, phrase in reversed(phrases.items())
        }
        return found | {phrases[GOAL]: Done(found) - {phrases[GOAL]}}

    @property
    def fingerprint(self) -> str:
        return f"{self.agenda.digest}: {'; '.join(self.waits_for)}"

    def actions(self, state: Done) -> list[str]:
        return [
            step for step, needs in self.waits_for.items() if step not in state and needs <= state
        ]

    def advice(self, state: Done) -> list[str]:
        return self.actions(state)[:1]

    def stage(self, state: Done) -> int:
        return len(state)

    def apply(self, state: Done, action: str) -> Done | Violation:
        if action not in self.waits_for:
            return Violation("the graph has no such step on the way to the goal")
        if missing := self.waits_for[action] - state:
            return Violation(f"you must first {' and '.join(sorted(missing))}")
        return state | {action}

    def is_goal(self, state: Done) -> bool:
        return self.agenda.phrases[0] in state

    def describe(self, state: Done) -> str:
        return self.sentence + f" Done: {'; '.join(sorted(state))}." * bool(state)

    def read(self, state: Done, text: str) -> str | None:
        return next((step for step in self.waits_for if step.lower() == text.strip()), None)
