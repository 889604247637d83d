"""Holds the model of a grid's dynamics against recorded play."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import cast

import numpy as np

from llmguide.abstractions.grid.mechanics import Mechanics, OwnMechanics
from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import FAILURE, FORWARD, GOING, SUCCESS, World, members
from llmguide.core import Abstraction, Plan, Problem, Refinable
from llmguide.shaping.audit.findings import Fault
from llmguide.shaping.audit.model_checks import Attempt, ModelChecks, replayed
from llmguide.shaping.audit.play import Player, Step, Trace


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
            mechanics = cast(GridProblem, trace.problem).mechanics
            for number, step in enumerate(trace.steps, 1):
                if what := _fault(mechanics, step, actions[int(step.executed)]):
                    yield "transition", f"Seed {trace.seed}, step {number}: {what}."


def _fault(mechanics: Mechanics, step: Step, action: int) -> str:
    twin = step.before.state.copy()
    outcome = mechanics.step(twin, action)
    if isinstance(mechanics, OwnMechanics):
        return _declared_fault(mechanics, step, action, twin, outcome)
    real = _summary(step.after.state, step.terminated, step.success)
    if _summary(twin, outcome != GOING, outcome == SUCCESS) == real:
        return ""
    return (
        f"action {step.executed} does not do what it does in minigrid. A level can tell its own "
        "goal and switches to llmguide.abstractions.declare_rules"
    )


def _declared_fault(
    mechanics: OwnMechanics, step: Step, action: int, twin: World, outcome: int
) -> str:
    """The rules say how to succeed, and leave the level free to punish a mistake as it likes."""
    if outcome == SUCCESS:
        return "" if step.success else "the declared goal is met, and the level does not succeed"
    if step.success or (step.terminated and step.reward > 0):
        return "the level ends and pays, and the declared goal is not met"
    if outcome == FAILURE or mechanics.is_untold(step.before.state, action):
        return ""
    if step.terminated:
        undeclared = action == FORWARD or not mechanics.steps
        return f"action {step.executed} ends the episode, and no rule says so" * undeclared
    real = step.after.state.copy()
    for thing in members(mechanics.fixtures & ~mechanics.gates):  # It may vanish once it is used.
        real["state"][thing] = twin["state"][thing]
    for thing in members(mechanics.fixtures | mechanics.gates):  # An object may lie in its cell.
        real["at"][thing] = twin["at"][thing]
    if _summary(twin, False, False) == _summary(real, False, False):
        return ""
    return f"action {step.executed} does not do what the level's declared rules say"


def _summary(world: World, terminated: bool, success: bool) -> tuple[object, ...]:
    if terminated:
        return (success,)
    return int(world["pose"]), int(world["held"]), world["at"].tobytes(), world["state"].tobytes()
