"""A grid plan as an array of sub-goals, which the potential's kernel reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.names import Subgoal
from llmguide.abstractions.grid.situation import Situation
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import (
    BOX,
    GO_TO,
    GOING,
    KEY,
    LET_GO,
    MAX_CLAUSES,
    NOTHING,
    OPEN,
    PICK_UP,
    PUT,
    members,
)
from llmguide.core import CheckedPlan, NoPlanError, Plan, Violation

TABLE_SIZE = GridProblem.most_subgoals + MAX_CLAUSES

# What shows that a sub-goal is done.
CLAUSE_DONE, UNLOCKED, UNBOXED, MOVED, USED, VISITED, HAND_FREE = range(7)

SUBGOAL = np.dtype(
    [
        ("targets", "i8"),
        ("others", "i8"),
        ("users", "i8"),  # A bit for each later sub-goal that needs what this one picks up.
        ("cell", "i2"),  # Where the plan finds `thing` to pick it up, or else leaves it.
        ("verb", "i1"),
        ("until", "i1"),
        ("clause", "i1"),
        ("thing", "i1"),  # The target that the plan took.
    ],
    align=True,
)


@dataclass
class _PlannedSubgoal:
    goal: Subgoal
    thing: int
    cell: int
    locked: bool
    clause: int = NOTHING


def compile_subgoals(problem: GridProblem, plan: Plan) -> tuple[np.ndarray, tuple[str, ...]]:
    """The plan's sub-goals, and the phrase of each.

    A clause that the plan completes only in passing gets a subgoal of its own.
    """
    if plan.level == "actions":
        subgoals = [subgoal for move in _events(problem, plan) for subgoal in _observed(*move)]
    elif isinstance(plan, CheckedPlan):
        subgoals = [subgoal for move in _moves(problem, plan) for subgoal in _observed(*move)]
    else:
        subgoals = list(_supposed(problem, plan))
    if len(subgoals) > TABLE_SIZE:
        raise NoPlanError(
            f"the plan has {len(subgoals)} sub-goals, and at most {TABLE_SIZE} are shaped"
        )
    rows = [_row(problem, subgoals, index) for index in range(len(subgoals))]
    return np.array(rows, SUBGOAL), tuple(
        problem.names.phrase(subgoal.goal) for subgoal in subgoals
    )


Move = tuple[Subgoal | None, Situation, Situation]


def _moves(problem: GridProblem, plan: Plan) -> Iterator[Move]:
    before = problem.initial
    for step in plan.steps:
        goal, after = problem.names.subgoal(step), problem.apply(before, step)
        assert not isinstance(goal, Violation)
        assert not isinstance(after, Violation)
        yield goal, before, after
        before = after


def _events(problem: GridProblem, plan: Plan) -> Iterator[Move]:
    """What each of a plan's env actions does to objects and locks."""
    before = problem.initial
    for action in problem.refine(plan):
        world = before.world.copy()
        outcome = dynamics.step(world, action)
        after, goal = Situation(world), None
        if after.hand != before.hand:
            goal = Subgoal(PICK_UP, after.hand) if after.hand else Subgoal(LET_GO, before.hand)
        elif opened := before.locked & ~after.locked or before.lying & ~after.lying:
            goal = Subgoal(OPEN, opened)
        yield goal, before, after
        if outcome != GOING:
            return
        before = after


def _observed(
    goal: Subgoal | None, before: Situation, after: Situation
) -> Iterator[_PlannedSubgoal]:
    def subgoal(done: Subgoal, clause: int = NOTHING) -> _PlannedSubgoal:
        world = after.world
        faced = int(world["cells"][dynamics.ahead(world, int(world["pose"]))]) - 1
        likely = (after.hand, before.hand, 1 << faced if faced >= 0 else 0, done.targets)
        thing = next(members(next(filter(None, (done.targets & mask for mask in likely)))))
        cell = (before if done.verb == PICK_UP else after).at[thing]
        return _PlannedSubgoal(done, thing, cell, bool(before.locked >> thing & 1), clause)

    for index in members(after.done & ~before.done):
        clause = before.clauses[index]
        if goal is not None and goal.serves(clause):
            yield subgoal(goal, index)
            goal = None
        else:
            yield subgoal(clause, index)
            if goal is not None and (goal.verb, clause.verb) == (LET_GO, PUT):
                goal = None
    if goal is not None and after.to_do:
        yield subgoal(goal)


def _supposed(problem: GridProblem, plan: Plan) -> Iterator[_PlannedSubgoal]:
    """An unchecked plan's steps, taken at their word. One that names no real object is left out."""
    start = problem.initial
    unclaimed = dict(enumerate(start.clauses))
    for step in plan.steps:
        goal = problem.names.subgoal(step)
        if not isinstance(goal, Violation):
            clause = next((k for k, wanted in unclaimed.items() if goal.serves(wanted)), NOTHING)
            unclaimed.pop(clause, None)
            thing = next(members(goal.targets))
            yield _PlannedSubgoal(
                goal, thing, start.at[thing], bool(start.locked >> thing & 1), clause
            )


def _row(problem: GridProblem, subgoals: list[_PlannedSubgoal], index: int) -> tuple[int, ...]:
    subgoal, names = subgoals[index], problem.names
    verb, targets, others = subgoal.goal
    users = 0
    if verb == PICK_UP:
        for later, user in enumerate(subgoals[index + 1 :], index + 1):
            if user.goal.verb in (PICK_UP, LET_GO):
                break
            fits = names.kinds[subgoal.thing] == KEY
            fits &= user.locked and names.colours[user.thing] == names.colours[subgoal.thing]
            puts = user.goal.verb == PUT and user.clause != NOTHING and user.goal.targets & targets
            users |= bool(puts or (fits and user.goal.verb == OPEN)) << later
    if verb == OPEN and targets.bit_count() > 1:
        locked = problem.initial.locked
        targets = 1 << subgoal.thing | (0 if subgoal.locked else targets & ~locked)

    if subgoal.clause != NOTHING:
        until = CLAUSE_DONE
    elif verb in (PUT, LET_GO):
        until = HAND_FREE
    elif verb == PICK_UP:
        until = USED if users else MOVED
    elif verb != GO_TO and names.kinds[subgoal.thing] == BOX:
        until = UNBOXED
    else:
        until = UNLOCKED if verb == OPEN and subgoal.locked else VISITED
    return targets, others, users, subgoal.cell, verb, until, subgoal.clause, subgoal.thing
