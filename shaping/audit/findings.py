"""What an audit reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from llmguide.core import NotebookDisplay

KINDS = {
    "transition": (
        "Transitions that the model gets wrong",
        "Correct the move, operator or goal, or put into the state what it depends on.",
    ),
    "plan": (
        "Plans that fail in the real env",
        "Add the missing rule to the model, so that the critic refuses this step. Until then the "
        "shaping leaves the optimum alone, but leads the learner astray at first.",
    ),
    "no potential": (
        "States with no potential",
        "Add the moves that lead from there to the goal. If the planner ran out of nodes, raise "
        "max_nodes.",
    ),
    "flat": (
        "A potential that is flat over most visited states",
        "Where the abstraction has no way on, add the moves that lead on, let the goal hold "
        "whatever else the agent has, and leave out of the state what the goal does not depend on. "
        "Where it does not tell states apart, put more of the task's progress into its state, or "
        "give it a distance=.",
    ),
    "telescoping": (
        "Shaping that does not telescope",
        "Give wrap and the learner the same gamma, use a potential and not a bonus, and remove any "
        "wrapper outside the shaping that changes rewards.",
    ),
    "loop": (
        "Rewarded loops",
        "Remove the bonus or the wrapper that pays it, or the agent will learn to go in circles.",
    ),
    "dying": (
        "Pay for dying under the short horizon",
        "Φ is too negative. Move step_reward towards 0, or set start_discount to gamma.",
    ),
    "loitering": (
        "Pay for loitering under the short horizon",
        "Set goal_reward and step_reward to what the env pays, or set start_discount to gamma.",
    ),
    "scale": (
        "A scale that is out of proportion",
        "Set goal_reward and step_reward to what the env pays.",
    ),
}

Fault = tuple[str, str]
"""A kind, and an example."""


@dataclass(frozen=True)
class Finding:
    """`kind` is a key of `KINDS`, and `example` the first of `count` cases."""

    kind: str
    count: int
    example: str
    fix: str

    def __str__(self) -> str:
        return (
            f"{KINDS[self.kind][0]}: {self.count:,}\n  Example: {self.example}\n  Fix: {self.fix}"
        )


@dataclass(frozen=True)
class Audit(NotebookDisplay):
    """What `audit` returns. Play cannot show that there are no faults where it never went.

    Attributes:
        findings: One for each kind of fault, with its `kind`, `count`, an `example` and the `fix`.
        steps: How many env steps were checked.
        plans_tried: How many episodes' plans were tried in the real env.
        plans_carried_out: How many of those ended in success.
    """

    findings: tuple[Finding, ...]
    steps: int
    plans_tried: int
    plans_carried_out: int

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def __str__(self) -> str:
        summary = (
            f"Findings: {len(self.findings) or 'none'}, in {self.steps:,} steps. "
            f"{self.plans_carried_out} of {self.plans_tried} plans worked in the real env."
        )
        if self.ok and self.plans_tried and not self.plans_carried_out:
            summary += " So the way to the goal is unchecked: is the time limit long enough?"
        return "\n\n".join([*map(str, self.findings), summary])


def gathered(faults: Iterable[Fault]) -> tuple[Finding, ...]:
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for kind, example in faults:
        counts[kind] += 1
        examples.setdefault(kind, " ".join(example.split()))
    return tuple(Finding(k, counts[k], examples[k], KINDS[k][1]) for k in KINDS if counts[k])
