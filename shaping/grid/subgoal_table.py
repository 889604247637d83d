"""A grid plan as an array of sub-goals, which the potential's kernel reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from llmguide.abstractions.grid.mechanics import bit, thing_at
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
    """If it works a `switch`, `thing` is a gate, and it is wanted while that is locked."""

    goal: Subgoal
    thing: int
    cell: int
    locked: bool
    clause: int = NOTHING
    switch: bool = False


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
    check_size(len(subgoals))
    for index, early in enumerate(subgoals if problem.mechanics.kept else ()):
        if any(later.clause == early.clause for later in subgoals[index + 1 :]):
            early.clause = NOTHING  # What must be held at the end was put down again.
    rows = [_row(problem, subgoals, index) for index in range(len(subgoals))]
    return np.array(rows, SUBGOAL), tuple(
        problem.names.phrase(subgoal.goal) for subgoal in subgoals
    )


def check_size(rows: int) -> None:
    if rows > TABLE_SIZE:
        raise NoPlanError(f"the plan has {rows} sub-goals, and at most {TABLE_SIZE} are shaped")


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
        outcome = problem.mechanics.step(world, action)
        after, goal = Situation(world, problem.mechanics), None
        unlocked = before.locked & ~after.locked & bit(thing_at(before.world))
        if after.hand != before.hand:
            goal = Subgoal(PICK_UP, after.hand) if after.hand else Subgoal(LET_GO, before.hand)
        elif opened := unlocked or before.lying & ~after.lying:
            goal = Subgoal(OPEN, opened)
        yield goal, before, after
        if outcome != GOING:
            return
        before = after


def _observed(
    goal: Subgoal | None, before: Situation, after: Situation
) -> Iterator[_PlannedSubgoal]:
    def subgoal(done: Subgoal, clause: int = NOTHING) -> _PlannedSubgoal:
        likely = (after.hand, before.hand, bit(thing_at(after.world)), done.targets)
        thing = next(members(next(filter(None, (done.targets & mask for mask in likely)))))
        cell = (before if done.verb == PICK_UP else after).at[thing]
        return _PlannedSubgoal(done, thing, cell, bool(before.locked >> thing & 1), clause)

    switched = list(_switched(goal, before, after)) if before.mechanics.switches else []
    yield from (_for_gates(own, gates) for own, gates in switched)
    for index in members(after.done & ~before.done):
        clause = before.clauses[index]
        openers = [own for own, gates in switched if clause.verb == OPEN and gates & clause.targets]
        if goal is not None and goal.serves(clause):
            yield subgoal(goal, index)
            goal = None
        elif openers:
            yield subgoal(openers[0], index)
        else:
            yield subgoal(clause, index)
            if goal is not None and (goal.verb, clause.verb) == (LET_GO, PUT):
                goal = None
    if goal is not None and after.to_do and all(goal != own for own, _ in switched):
        yield subgoal(goal)


def _switched(
    goal: Subgoal | None, before: Situation, after: Situation
) -> Iterator[tuple[Subgoal, int]]:
    """The switches that a move worked, if only by crossing a plate, each with what it opened."""
    opened = before.locked & ~after.locked & ~(goal.targets if goal and goal.verb == OPEN else 0)
    near = bit(thing_at(after.world)) | bit(thing_at(after.world, None))
    for switch in sorted(before.mechanics.switches, key=lambda s: (not s.mask & near, s.verb)):
        if gates := switch.gates & opened:
            opened ^= gates
            yield Subgoal(switch.verb, switch.mask), gates


def _for_gates(goal: Subgoal, gates: int) -> _PlannedSubgoal:
    return _PlannedSubgoal(goal, next(members(gates)), NOTHING, False, switch=True)


def _supposed(problem: GridProblem, plan: Plan) -> Iterator[_PlannedSubgoal]:
    """An unchecked plan's steps, taken at their word. One that names no real object is left out."""
    start = problem.initial
    unclaimed = dict(enumerate(start.clauses))
    for step in plan.steps:
        goal = problem.names.subgoal(step)
        if not isinstance(goal, Violation):
            clause = next((k for k, wanted in unclaimed.items() if goal.serves(wanted)), NOTHING)
            unclaimed.pop(clause, None)
            switches = (s for s in start.mechanics.switches if (s.verb, s.mask) == goal[:2])
            worked = [_for_gates(goal, s.gates & start.locked or s.gates) for s in switches]
            yield from worked
            if worked and clause == NOTHING:
                continue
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
    elif subgoal.switch:
        until = UNLOCKED
    elif verb in (PUT, LET_GO):
        until = HAND_FREE
    elif verb == PICK_UP:
        until = USED if users else MOVED
    elif verb != GO_TO and names.kinds[subgoal.thing] == BOX:
        until = UNBOXED
    else:
        until = UNLOCKED if verb == OPEN and subgoal.locked else VISITED
    return targets, others, users, subgoal.cell, verb, until, subgoal.clause, subgoal.thing
