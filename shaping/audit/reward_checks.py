"""Holds the rewards that a learner would get against what a potential may pay."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.play import Step, Trace

_TOO_LARGE, _TOO_SMALL = 2.0, 0.05
_LONGEST_LOOP = 50


def reward_faults(traces: list[Trace], gamma: float, start: float) -> Iterator[Fault]:
    steps = [step for trace in traces for step in trace.steps]
    if not steps:
        return
    largest = max(abs(step.before.potential) for step in steps)
    slack = 1e-6 * max(largest, *(abs(step.reward) for step in steps), 1e-6)
    usual = median([step.reward for step in steps if not step.terminated] or [0])
    for trace in traces:
        total, expected = _sums(trace.steps, gamma) if trace.steps else (0, 0)
        if not abs(total - expected) <= slack * len(trace.steps):
            yield (
                "telescoping",
                (
                    f"Seed {trace.seed}: over {len(trace.steps)} steps the discounted shaping is "
                    f"{total:.4g}, and γᵀΦ(end) − Φ(start) is {expected:.4g}."
                ),
            )
        yield from _loops(trace, gamma, slack)
        for step in trace.steps:
            yield from _short_horizon(trace.seed, step, usual, gamma, start, slack)
    goal = max((step.reward for step in steps if step.success), default=None)
    if goal is not None and largest:
        longest = max(len(trace.steps) for trace in traces)
        stake = max(goal, 0) + abs(usual) * sum(gamma**each for each in range(longest))
        if not _TOO_SMALL * max(goal, -usual) <= largest <= _TOO_LARGE * stake:
            yield (
                "scale",
                (
                    f"|Φ| reaches {largest:.4g}, and the env pays {goal:.4g} for the goal and "
                    f"{usual:.4g} for a step."
                ),
            )


def _sums(steps: list[Step], gamma: float) -> tuple[float, float]:
    """The discounted shaping, and what a potential would make it."""
    total = sum(gamma**time * step.extra for time, step in enumerate(steps))
    return total, gamma ** len(steps) * steps[-1].after.potential - steps[0].before.potential


def _loops(trace: Trace, gamma: float, slack: float) -> Iterator[Fault]:
    """An episode's first return to an observation that pays, other than by a change in Φ."""
    last: dict[bytes, int] = {}
    for time, step in enumerate(trace.steps):
        last[step.before.key] = time
        first = last.get(step.after.key, -_LONGEST_LOOP)
        if not step.terminated and time - first < _LONGEST_LOOP:
            loop = trace.steps[first : time + 1]
            total, expected = _sums(loop, gamma)
            if total > max(expected, 0) + slack * len(loop):
                actions = ", ".join(str(each.action) for each in loop)
                yield (
                    "loop",
                    (
                        f"Seed {trace.seed}, from step {first + 1}: the actions {actions} "
                        f"lead back to the same observation, and earn {total:.4g} in shaping."
                    ),
                )
                return


def _short_horizon(
    seed: int, step: Step, usual: float, gamma: float, start: float, slack: float
) -> Iterator[Fault]:
    """Compares an ending with staying put for ever, as a learner with the first discount does."""
    potential = step.before.potential
    if not (step.terminated and potential) or start >= gamma:
        return
    ending = step.reward - potential
    staying = (usual + (gamma - 1) * potential) / (1 - start)
    if step.success and staying > ending + slack:
        yield (
            "loitering",
            (
                f"Seed {seed}: next to the goal, Φ is {potential:.4g}. At a discount of {start:g}, "
                f"finishing is worth {ending:.4g}, and staying there {staying:.4g}."
            ),
        )
    elif not step.success and potential < 0 and ending > max(staying, 0) + slack:
        yield (
            "dying",
            (
                f"Seed {seed}: where Φ is {potential:.4g}, failing the episode pays {ending:.4g}. "
                f"At a discount of {start:g}, staying alive is worth {staying:.4g}."
            ),
        )
