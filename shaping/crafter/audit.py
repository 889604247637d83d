"""Holds Crafter's tech tree against recorded play."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import beside
from llmguide.abstractions.crafter.problems import GoalProblem, Holdings
from llmguide.core import Abstraction, Plan, Problem
from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.model_checks import Attempt, ModelChecks
from llmguide.shaping.audit.play import Player, Trace
from llmguide.shaping.crafter.potential import CrafterPotential


class Moment(NamedTuple):
    holdings: Holdings
    achievements: tuple[int, ...]
    sleeping: bool


def moment(scene: c.Scene) -> Moment:
    items = tuple(int(scene["inventory"][c.ITEMS.index(item)]) for item in c.TREE.caps)
    place = scene["ground"], scene["x"], scene["y"]
    here = tuple(s for s in c.TREE.stations if beside(*place, c.MATERIALS.index(s)))
    holdings = Holdings(items, here, (here,), bool(scene["achievements"][c.PLACE_PLANT]))
    return Moment(holdings, tuple(scene["achievements"].tolist()), bool(scene["sleeping"]))


class CrafterChecks(ModelChecks):
    def state(self, observed: np.ndarray) -> Moment:
        return moment(observed[0])

    def attempt(self, player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
        """By the potential's own scripted actions. They may die, through no fault of the plan."""
        actions = iter(lambda: cast(CrafterPotential, player.shaped.potential).action, None)
        return Attempt(player.play(seed, actions))

    def faults(self, traces: list[Trace], abstraction: Abstraction) -> Iterator[Fault]:
        rules = GoalProblem(c.ACHIEVEMENTS[0])
        for trace in traces:
            for number, step in enumerate(trace.steps, 1):
                action = c.ACTIONS[int(step.executed)]
                for what in disagreements(rules, step.before.state, action, step.after.state):
                    yield "transition", f"Seed {trace.seed}, step {number}: {what}."


def disagreements(rules: GoalProblem, before: Moment, action: str, after: Moment) -> Iterator[str]:
    """What was earned must be legal, what is legal to make must be earned, and items add up."""
    state, counts = before.holdings, zip(before.achievements, after.achievements, strict=True)
    for step, (was, now) in zip(rules.tree.steps.values(), counts, strict=True):
        faults = "; ".join(rules.faults(before.holdings, step))
        if now > was:
            state = rules.after(state, step)
            if faults:
                yield f'the game allows "{step.phrase}", and the model says that it {faults}'
        elif step.name == action and step.needs and not (faults or before.sleeping):
            yield f'the model allows "{step.phrase}", and the game does not'
    for item, said, real in zip(rules.tree.caps, state.items, after.holdings.items, strict=True):
        if said != real:
            yield f"{action} leaves {real} {item}, and the model says {said}"
