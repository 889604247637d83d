"""Holds the model of a grid's dynamics against recorded play."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import cast

import numpy as np

from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.abstractions.grid.world import GOING, SUCCESS, World
from llmguide.core import Abstraction, Plan, Problem, Refinable
from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.model_checks import Attempt, ModelChecks, replayed
from llmguide.shaping.audit.play import Player, Trace


class GridChecks(ModelChecks):
    def state(self, observed: np.ndarray) -> World:
        return copy.copy(observed[0])

    def attempt(self, player: Player, seed: int, problem: Problem, plan: Plan) -> Attempt:
        outer = cast(GridAbstraction, player.shaped.abstraction).outer_actions
        actions = cast(Refinable, problem).refine(plan)
        if lacking := sorted({*actions} - {*outer}):
            return Attempt(player.play(seed, []), f"a wrapper leaves out the actions {lacking}")
        return replayed(player, seed, [outer[action] for action in actions])

    def faults(self, traces: list[Trace], abstraction: Abstraction) -> Iterator[Fault]:
        actions = cast(GridAbstraction, abstraction).actions
        for trace in traces:
            for number, step in enumerate(trace.steps, 1):
                real = _summary(step.after.state, step.terminated, step.success)
                if _predicted(step.before.state, actions[int(step.executed)]) != real:
                    what = f"action {step.executed} does not do what it does in minigrid"
                    yield "transition", f"Seed {trace.seed}, step {number}: {what}."


def _predicted(world: World, action: int) -> tuple[object, ...]:
    twin = world.copy()
    outcome = dynamics.step(twin, action)
    return _summary(twin, outcome != GOING, outcome == SUCCESS)


def _summary(world: World, terminated: bool, success: bool) -> tuple[object, ...]:
    if terminated:
        return (success,)
    return int(world["pose"]), int(world["held"]), world["at"].tobytes(), world["state"].tobytes()
