"""Tries to carry out an episode's plan in the real env."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import cast

from llmguide.abstractions.episodes import LONGEST_EPISODE, random_actions
from llmguide.abstractions.graph.observed import ObservedAbstraction
from llmguide.core import Action, Plan, Problem, Refinable, State, Violation
from llmguide.shaping.audit.model_checks import Attempt
from llmguide.shaping.audit.play import Player, Point

SEARCH_STEPS = 60_000
"""The env steps that a search for one step of a plan may take."""

_STRIDE, _FRONT_SHARE = 30, 0.6


@dataclass
class _Waypoint:
    """A way to an observation at which `place` steps of the plan are done."""

    actions: list[Action]
    place: int
    tries: int = 0


def successors(problem: Problem, state: State) -> list[State]:
    return [problem.apply(state, action) for action in problem.actions(state)]


def along_plan(player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
    if isinstance(problem, Refinable):
        trace = player.play(seed, islice(_following(player, problem), LONGEST_EPISODE))
        if trace.truncated and len(trace.steps) < len(plan.steps):
            limit = f"episodes are cut off after {len(trace.steps)} steps"
            return Attempt(trace, f"{limit}, and the plan takes {len(plan.steps)}: raise the limit")
        if trace.success:
            return Attempt(trace)
    return _search(player, seed, problem, plan)


def _following(player: Player, problem: Refinable) -> Iterator[Action]:
    while player.subgoal:
        yield problem.refine(Plan((player.subgoal,)))[0]


def _search(player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
    """Go-Explore (Ecoffet et al., 2021): replay the way to a little-tried observation along the
    plan, and go on at random. Where the model is only rough, any way to the goal will do."""
    exact = cast(ObservedAbstraction, player.shaped.abstraction).exact
    states = [problem.initial]
    for step in plan.steps[:-1]:
        after = problem.apply(states[-1], step)
        states.append(states[-1] if isinstance(after, Violation) else after)
    places = {state: number for number, state in enumerate(states)}
    furthest = _Waypoint([], 0)
    archive: dict[Hashable, _Waypoint] = {None: furthest}
    spent, endings, mishaps = 0, Counter[str](), dict[str, list[Action]]()
    while spent < SEARCH_STEPS:
        # The first way to a state may have spoilt the rest, so some tries look for another.
        least = furthest.place * (player.rng.random() < _FRONT_SHARE)
        entry = min((e for e in archive.values() if e.place >= least), key=lambda e: e.tries)
        entry.tries += 1
        spent += len(entry.actions) + _STRIDE
        ending, now = "none", entry.place
        for actions, point, ending in _stride(player, seed, entry.actions):
            if ending == "success":
                return Attempt(player.play(seed, actions))
            if ending == "failure" or problem.is_goal(point.state):
                mishaps[ending] = actions
            place = places.get(point.state, -1) if exact else 0
            # The env may take several steps at once, but another move is not the plan.
            other = place > now + 1 and point.state in successors(problem, states[now])
            if ending != "none" or place < now or other:
                break
            now = place
            known = archive.setdefault(
                point.key if exact else point.state, _Waypoint(actions, place)
            )
            known.actions = min(known.actions, actions, key=len)
            if place > furthest.place:
                furthest, spent, endings = known, 0, Counter()
        endings[ending] += entry.place == furthest.place
    trace, deaths = player.play(seed, furthest.actions), endings["failure"]
    if not (exact and plan.steps) or endings["time"] > endings.total() / 2:
        return Attempt(trace)
    how = f"{deaths:,} tries ended in failure, and none" if deaths else "no try"
    step = f'step {furthest.place + 1}, "{plan.steps[furthest.place]}"'
    where = problem.describe(states[furthest.place])[:300]
    replayed = tuple(player.play(seed, actions) for actions in mishaps.values())
    return Attempt(trace, f"{step}, from [{where}]: {how} got past it", replayed)


def _stride(
    player: Player, seed: int, actions: list[Action]
) -> Iterator[tuple[list[Action], Point, str]]:
    player.reset(seed)
    for action in actions:
        player.step(action)
    for action in islice(random_actions(player.env.action_space, player.rng), _STRIDE):
        _, terminated, truncated, at_goal, info = player.step(action)
        actions = [*actions, action]
        ending = "failure" if terminated else "time" if truncated else "none"
        yield actions, player.point(info), "success" if at_goal else ending
