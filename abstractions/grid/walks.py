"""Turns one sub-goal into env actions, and takes them."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.dynamics import ahead, offset, step
from llmguide.abstractions.grid.routes import (
    BARRED,
    FAR,
    before,
    entry_costs,
    finish_costs,
    from_agent,
    nearest,
)
from llmguide.abstractions.grid.world import (
    BABYAI_RULES,
    DONE,
    DOOR,
    DROP,
    FLOOR,
    FORWARD,
    GO_TO,
    GOING,
    LEFT,
    LET_GO,
    OPEN,
    PICK_UP,
    PICKUP,
    PUT,
    RIGHT,
    TOGGLE,
    VISIT_RULES,
    World,
)
from llmguide.abstractions.jit import kernel

NO_WAY, OUT_OF_TIME = -1, -2
_DROP_TRIES = 100


@kernel
def walk(w: World, verb: int, targets: int, others: int) -> tuple[int, np.ndarray, bool]:
    """Carry out a sub-goal in place, by a shortest way that opens unlocked doors as it goes.

    Returns the last action's outcome (or NO_WAY, or OUT_OF_TIME), the actions taken, and whether
    they were all that the sub-goal needs.
    """
    costs = entry_costs(w, 0, BARRED)
    distances = from_agent(w, costs)
    finish = finish_costs(w, w.at, verb, targets, others, BARRED)
    if verb == LET_GO or (verb == PUT and w.done | w.done + 1 != (1 << w.clauses) - 1):
        pose = _harmless_drop(w, distances, finish)
    else:
        pose = nearest(w, distances, finish)
    if pose < 0:
        return NO_WAY, np.empty(0, np.int8), False

    count = distances[pose] + finish[ahead(w, pose)]
    if count == 0 and w.rules == BABYAI_RULES:
        count = 1  # The verifier looks only after an action.
    actions = np.empty(count, np.int8)
    actions[:] = _last_action(w, verb)
    while distances[pose]:
        previous, index = before(w, costs, distances, pose), distances[pose] - 1
        if previous >> 2 == pose >> 2:
            actions[index] = RIGHT if (pose - previous) & 3 == 1 else LEFT
        else:
            actions[distances[previous]] = TOGGLE  # Overwritten unless a door is closed.
            actions[index] = FORWARD
        pose = previous

    for index in range(count):
        outcome = step(w, actions[index])
        if outcome != GOING:
            return outcome, actions[: index + 1], index + 1 == count
        if w.steps >= w.max_steps:
            return OUT_OF_TIME, actions[: index + 1], False
    return GOING, actions, True


@kernel
def _last_action(w: World, verb: int) -> int:
    if verb == GO_TO:
        return DONE if w.rules in (BABYAI_RULES, VISIT_RULES) else FORWARD
    return PICKUP if verb == PICK_UP else TOGGLE if verb == OPEN else DROP


@kernel
def _harmless_drop(w: World, distances: np.ndarray, finish: np.ndarray) -> int:
    """The nearest pose from which a drop cuts nothing off, or else the one that cuts off least."""
    untried = distances.copy()
    everything = _access(w, w.pose >> 2, -1)
    best, most = -1, -1
    for _ in range(_DROP_TRIES):
        pose = nearest(w, untried, finish)
        if pose < 0 or most == everything:
            break
        untried[pose] = FAR
        access = _access(w, pose >> 2, ahead(w, pose))
        if access > most:
            best, most = pose, access
    return best


@kernel
def _access(w: World, start: int, filled: int) -> int:
    """How much can be reached or faced from `start` if doors open, with a cell filled.

    A door counts for more than an object, and an object of the mission for most.
    """
    wanted = 0
    for clause in range(w.clauses):
        wanted |= w.targets[clause] | w.others[clause]
    stack, seen = np.empty(w.size, np.int32), np.zeros(w.size, np.bool_)
    stack[0], seen[start] = start, True
    depth, total = 1, 0
    while depth:
        depth -= 1
        here = stack[depth]
        for direction in range(4):
            cell = here + offset(w, direction)
            code = w.cells[cell]
            if seen[cell] or (code < 0 and -code >> 3 != FLOOR):
                continue
            seen[cell] = True
            door = code > 0 and w.kind[code - 1] == DOOR
            total += 1 if code <= 0 else 100 if (wanted >> (code - 1)) & 1 else 10 if door else 2
            if cell != filled and (code <= 0 or door):
                stack[depth] = cell
                depth += 1
    return total


@kernel
def in_the_way(
    w: World, verb: int, targets: int, others: int, unlockable: int
) -> tuple[int, int, np.ndarray]:
    """The way to a sub-goal that meets the fewest locks, and then the fewest objects.

    Only the locked doors in `unlockable` can be passed. Returns the way's cost (FAR if there is
    none), the object that it ends at, and the objects and locked doors along it, last first.
    """
    toll = 4 * w.size
    costs = entry_costs(w, 0, toll)
    for door in range(w.objects):
        if (unlockable >> door) & 1:
            costs[w.at[door]] = 4 * toll
    distances = from_agent(w, costs)
    finish = finish_costs(w, w.at, verb, targets, others, toll)
    pose = nearest(w, distances, finish)
    found, count = np.empty(w.objects + 1, np.int64), 0
    if pose < 0:
        return FAR, -1, found[:0]
    end = ahead(w, pose)
    cost = distances[pose] + finish[end]
    if finish[end] == toll:
        found[0], count = w.cells[end] - 1, 1
    while distances[pose]:
        previous = before(w, costs, distances, pose)
        if previous >> 2 != pose >> 2 and costs[pose >> 2] >= toll:
            found[count] = w.cells[pose >> 2] - 1
            count += 1
        pose = previous
    return cost, w.cells[end] - 1, found[:count]
