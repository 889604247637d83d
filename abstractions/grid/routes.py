"""Distances between poses, counted in actions."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.dynamics import ahead, has, offset
from llmguide.abstractions.grid.world import (
    BOX,
    CLOSED,
    DOOR,
    FLOOR,
    GO_TO,
    GOAL,
    GOAL_RULES,
    KEY,
    LET_GO,
    OPEN,
    OPENED,
    PUT,
    PUT_NEAR_RULES,
    VISIT_RULES,
    World,
)
from llmguide.abstractions.jit import kernel

FAR = 1 << 28
BARRED = 0


@kernel
def entry_costs(w: World, cleared: int, toll: int) -> np.ndarray:
    """The actions that it takes to enter each cell, or BARRED.

    Objects and doors in `cleared` are out of the way. Any other movable object costs `toll`.
    """
    costs = np.empty(w.size, np.int32)
    for cell in range(w.size):
        costs[cell] = w.cells[cell] == 0 or -w.cells[cell] >> 3 == FLOOR
    for thing in range(w.objects):
        cell, kind, state = w.at[thing], w.kind[thing], w.state[thing]
        if cell < 0 or kind == GOAL:
            continue
        if has(cleared, thing):
            costs[cell] = 1
        elif kind == DOOR:
            costs[cell] = 1 if state == OPENED else 2 if state == CLOSED else BARRED
        else:
            costs[cell] = toll
    return costs


@kernel
def spread(w: World, costs: np.ndarray, distances: np.ndarray, backward: bool) -> None:
    """Lower `distances` to the shortest from the poses that have one, or to them if `backward`."""
    room = 4 * w.size + 1
    queue, queued = np.empty(room, np.int32), np.zeros(room, np.bool_)
    head = tail = 0
    for pose in range(4 * w.size):
        if distances[pose] < FAR:
            queue[tail], queued[pose] = pose, True
            tail += 1
    while head != tail:
        pose = queue[head]
        head = head + 1 if head + 1 < room else 0
        queued[pose] = False
        for move in range(3):
            if move < 2:
                other, cost = (pose & ~3) | ((pose + 1 + 2 * move) & 3), 1
            else:
                shift = 4 * offset(w, pose & 3)
                other = pose - shift if backward else pose + shift
                if costs[other >> 2] == BARRED:
                    continue
                cost = costs[(pose if backward else other) >> 2]
            if distances[pose] + cost < distances[other]:
                distances[other] = distances[pose] + cost
                if not queued[other]:
                    queue[tail], queued[other] = other, True
                    tail = tail + 1 if tail + 1 < room else 0


@kernel
def from_agent(w: World, costs: np.ndarray) -> np.ndarray:
    distances = np.empty(4 * w.size, np.int32)
    distances[:] = FAR
    distances[w.pose] = 0
    spread(w, costs, distances, False)
    return distances


@kernel
def before(w: World, costs: np.ndarray, distances: np.ndarray, pose: int) -> int:
    """The pose before `pose` on a shortest way from the agent."""
    behind = pose - 4 * offset(w, pose & 3)
    if distances[behind] + costs[pose >> 2] == distances[pose]:
        return behind
    turned = (pose & ~3) | ((pose + 1) & 3)
    return turned if distances[turned] + 1 == distances[pose] else turned ^ 2


@kernel
def finish_costs(
    w: World, at: np.ndarray, verb: int, targets: int, others: int, toll: int
) -> np.ndarray:
    """For each cell, the actions that finish a sub-goal once the agent faces it, or FAR.

    Objects are where `at` says. A movable one that lies where a target should go costs `toll`.
    """
    costs = np.empty(w.size, np.int32)
    costs[:] = FAR
    if verb == LET_GO:
        for cell in range(w.size):
            if w.cells[cell] == 0:
                costs[cell] = 1
    elif verb == PUT:
        near = w.rules == PUT_NEAR_RULES and others == w.others[0]
        for thing in range(w.objects):
            centre = at[thing]
            if centre < 0 or not has(others, thing):
                continue
            for side in range(8 if near else 4):
                cell = centre + offset(w, side & 3) + (offset(w, (side + 1) & 3) if side > 3 else 0)
                lying = w.cells[cell] - 1
                if w.cells[cell] == 0 or has(targets, lying) or (lying >= 0 and at[lying] != cell):
                    costs[cell] = 1 if toll != BARRED or w.cells[cell] == 0 else FAR
                elif toll != BARRED and lying >= 0 and KEY <= w.kind[lying] <= BOX:
                    costs[cell] = toll
    else:
        for thing in range(w.objects):
            if at[thing] < 0 or not has(targets, thing):
                continue
            if verb == GO_TO and w.rules == VISIT_RULES:
                costs[at[thing]] = targets == w.targets[0]
            elif verb == GO_TO:
                costs[at[thing]] = w.kind[thing] == GOAL and w.rules == GOAL_RULES
            else:
                reopen = verb == OPEN and w.kind[thing] == DOOR and w.state[thing] == OPENED
                costs[at[thing]] = 2 if reopen else 1
    return costs


@kernel
def nearest(w: World, distances: np.ndarray, finish: np.ndarray) -> int:
    """The pose from which a sub-goal is finished soonest, or -1."""
    best, least = -1, FAR
    for pose in range(4 * w.size):
        if distances[pose] < least and distances[pose] + finish[ahead(w, pose)] < least:
            best, least = pose, distances[pose] + finish[ahead(w, pose)]
    return best
