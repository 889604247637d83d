"""Holds a graph of states against recorded play."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import cast

import numpy as np

from llmguide.abstractions.graph.observed import ObservedAbstraction, ObservedState
from llmguide.core import Abstraction, Plan, Problem, State, Violation
from llmguide.planners.best_first import cheapest
from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.model_checks import Attempt, ModelChecks
from llmguide.shaping.audit.play import Player, Step, Trace
from llmguide.shaping.graph.attempts import along_plan, successors
from llmguide.shaping.graph.flatness import EpisodeWatch, Flatness, Visit
from llmguide.shaping.graph.paths import paths_for

_TRIES = 20
"""Where chance is at work, a move is wrong once it has had this many tries and never happened."""

_NODES = 2000


class GraphChecks(ModelChecks):
    def state(self, observed: ObservedState) -> State:
        return observed.state

    def attempt(self, player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
        return along_plan(player, seed, problem, plan)

    def faults(self, traces: list[Trace], abstraction: Abstraction) -> Iterator[Fault]:
        own = cast(ObservedAbstraction, abstraction)
        if "flatness" in own.notes:  # Only a dense potential of a user's abstraction has one.
            yield from _flat(traces, own)
        if own.exact:
            yield from _wrong_changes(traces)
            yield from _wrong_actions(traces)
            yield from _false_dead_ends(traces)


def _flat(traces: list[Trace], abstraction: ObservedAbstraction) -> Iterator[Fault]:
    flatness = Flatness()
    for trace in traces:
        if trace.plan is not None:
            watch = EpisodeWatch(flatness, paths_for(abstraction, trace.problem, trace.plan))
            for step in trace.steps:
                watch.step(
                    None if step.terminated else Visit(*step.after), step.action, step.success
                )
    if verdict := flatness.verdict():
        (cause, _), evidence = verdict
        yield "flat", f"{cause}. {evidence}"


def _wrong_changes(traces: list[Trace]) -> Iterator[Fault]:
    """Changes that no move makes, goals that are none, and moves that end in failure."""
    distinct: dict[Hashable, tuple[Problem, Step]] = {
        (trace.problem.wording.rules, s.before.state, s.after.state, s.terminated, s.success): (
            trace.problem,
            s,
        )
        for trace in traces
        for s in trace.steps
    }
    for problem, step in distinct.values():
        before, after = step.before.state, step.after.state
        if before == after and not step.terminated and not problem.is_goal(after):
            continue
        following = successors(problem, before)
        if step.success:
            if problem.is_goal(after) or any(map(problem.is_goal, following)):
                continue
            what = "the env ended in success, and the model has no goal there"
        elif step.terminated:
            if after == before or after not in following or _hopeless(problem, after):
                continue
            what = "a move that the model allows ended the episode in failure"
        elif problem.is_goal(after):
            what = "the model takes it for a goal, and the env went on"
        elif after not in following:
            what = "no move of the model does that"
        else:
            continue
        yield "transition", f"{_between(problem, before, after)}: {what}."


def _between(problem: Problem, before: State, after: State) -> str:
    return f"From [{problem.describe(before)[:300]}] to [{problem.describe(after)[:300]}]"


def _wrong_actions(traces: list[Trace]) -> Iterator[Fault]:
    """Where moves are the env's actions, each must lead where it says."""
    actions = getattr(getattr(traces[0].problem, "graph", None), "actions", None)
    if not actions:
        return
    outcomes: dict[tuple[State, bytes], Counter[State]] = defaultdict(Counter)
    observed: dict[Hashable, set[bytes]] = defaultdict(set)
    for trace in traces:
        for step in trace.steps:
            action = np.asarray(step.action).tobytes()
            observed[step.before.key, action].add(step.after.key)
            if not step.terminated:
                outcomes[step.before.state, action][step.after.state] += 1
    needed = _TRIES if any(len(each) > 1 for each in observed.values()) else 1
    problem = traces[0].problem
    sample = np.asarray(next((s.action for trace in traces for s in trace.steps), 0))
    for (state, action), seen in outcomes.items():
        names = (
            n
            for n in problem.actions(state)
            if np.asarray(actions[n], sample.dtype).tobytes() == action
        )
        results = {name: problem.apply(state, name) for name in names}
        if results and seen.total() >= needed and not any(map(seen.get, results.values())):
            name, said = next(iter(results.items()))
            assert not isinstance(said, Violation)
            real = _between(problem, state, seen.most_common(1)[0][0])
            yield (
                "transition",
                f'{real} by "{name}", where the model says [{problem.describe(said)}].',
            )


def _false_dead_ends(traces: list[Trace]) -> Iterator[Fault]:
    """States from which the model sees no way, although play went on from them to one."""
    verdicts: dict[Hashable, bool] = {}
    reported = set()
    for trace in traces:
        problem, lived = trace.problem, trace.success
        for step in reversed(trace.steps if trace.plan else []):
            key = problem.wording.rules, step.before.state
            if key not in verdicts:
                verdicts[key] = _hopeless(problem, step.before.state)
            if verdicts[key] and lived and key not in reported:
                reported.add(key)
                where = problem.describe(step.before.state)[:300]
                yield (
                    "no potential",
                    f"The model has no way on from [{where}], and the env has one.",
                )
            lived |= not verdicts[key]


def _hopeless(problem: Problem, state: State) -> bool:
    if hasattr(problem, "estimate"):
        return problem.estimate(state)[0] == np.inf
    found = cheapest(problem, state, problem.is_goal, _NODES)
    return found.steps is None and found.complete
