"""Holds an abstraction against play in the real env."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmguide.core import Abstraction, Action, Plan, Problem, Refinable, State
from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.play import Player, Trace


class Attempt(NamedTuple):
    """`stuck` says where the plan could not be carried on.

    `mishaps` are tries that ended in failure, or that went on past the model's goal.
    """

    trace: Trace
    stuck: str = ""
    mishaps: tuple[Trace, ...] = ()


class ModelChecks:
    """What holds for any abstraction. A family adds to it by a subclass in `registry.AUDITS`."""

    def state(self, observed: State) -> State:
        """What a trace keeps of what `Abstraction.observe` gives."""
        return copy.deepcopy(observed)

    def attempt(self, player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
        """Try to carry out an episode's plan."""
        if not isinstance(problem, Refinable):
            return Attempt(player.play(seed, []))
        return replayed(player, seed, problem.refine(plan))

    def faults(self, traces: list[Trace], abstraction: Abstraction) -> Iterator[Fault]:
        """The steps of `traces` that the abstraction gets wrong."""
        yield from ()


def replayed(player: Player, seed: int, actions: Sequence[Action]) -> Attempt:
    trace = player.play(seed, actions)
    excused = trace.success or any(step.action != step.executed for step in trace.steps)
    return Attempt(trace, "" if excused else f"its {len(actions)} actions do not succeed")


def plan_faults(traces: list[Trace], attempts: list[Attempt]) -> Iterator[Fault]:
    for attempt in attempts:
        if attempt.stuck and attempt.trace.plan:
            steps = attempt.trace.plan.steps
            shown = "; ".join(steps[:12]) + "; ..." * (len(steps) > 12)
            yield "plan", f"Seed {attempt.trace.seed}, {attempt.stuck}. The plan: {shown}."
    for trace in traces:
        if trace.plan is None:
            yield "no potential", f"Seed {trace.seed} has no plan: {trace.failure}."
