"""Which sub-goals of a plan remain in a state, and how many actions they take from each pose."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.dynamics import has, offset
from llmguide.abstractions.grid.routes import BARRED, FAR, entry_costs, finish_costs, spread
from llmguide.abstractions.grid.world import LOCKED, NOTHING, OPEN, PICK_UP, PUT, World
from llmguide.abstractions.jit import kernel
from llmguide.shaping.grid.subgoal_table import (
    CLAUSE_DONE,
    HAND_FREE,
    MOVED,
    UNBOXED,
    UNLOCKED,
    USED,
    VISITED,
)

DROP_COST = 4
"""What a drop counts where there is no walk to fit it into."""

TOLL = 16
"""What it counts to get past an object that the plan did not expect in the way."""


@kernel
def unfinished(w: World, subgoals: np.ndarray, visited: int) -> int:
    """A bit for each sub-goal whose effect the world does not show. A lost key is wanted again."""
    left = needy = 0
    overtaken = False
    for index in range(len(subgoals) - 1, -1, -1):
        subgoal = subgoals[index]
        if subgoal.until == CLAUSE_DONE:
            wanted = not has(w.done, subgoal.clause) or subgoal.users & needy != 0
        elif subgoal.until == UNLOCKED:
            wanted = w.state[subgoal.thing] == LOCKED
        elif subgoal.until == UNBOXED:
            wanted = w.at[subgoal.thing] != NOTHING or w.held == subgoal.thing
        elif subgoal.until == MOVED:
            wanted = w.at[subgoal.thing] == subgoal.cell and w.held != subgoal.thing
        elif subgoal.until == USED:
            wanted = subgoal.users & needy != 0
        elif subgoal.until == VISITED:
            wanted = not (overtaken or has(visited, index))
        else:
            continue
        overtaken |= not wanted or (subgoal.until == USED and has(subgoal.targets, w.held))
        if wanted:
            left |= 1 << index
            if subgoal.verb == PUT or (subgoal.verb == OPEN and w.state[subgoal.thing] == LOCKED):
                needy |= 1 << index
    return left


@kernel
def chart(w: World, subgoals: np.ndarray, visited: int, distances: np.ndarray) -> tuple[int, int]:
    """Fill `distances` with the way from each pose through the remaining sub-goals, in their order.

    Returns those subgoals as bits, and the actions that they take besides.
    """
    left = unfinished(w, subgoals, visited)
    finish = np.empty((len(subgoals), w.size), np.int32)
    cleared = np.zeros(len(subgoals) + 1, np.int64)
    at = w.at.copy()
    hand, drop = w.held, NOTHING
    loose = extra = walked = drops = 0  # `loose` objects will lie wherever the agent drops them.

    for index in range(len(subgoals)):
        subgoal = subgoals[index]
        cleared[index + 1] = cleared[index]
        if subgoal.until == HAND_FREE:
            drop = index
        if not has(left, index):
            continue
        in_hand = has(subgoal.targets, hand)
        if (
            subgoal.verb == PICK_UP
            and in_hand
            and (subgoal.clause < 0 or has(w.done, subgoal.clause))
        ):
            left ^= 1 << index
            drop = NOTHING
            continue
        if hand != NOTHING and subgoal.verb != PUT and (subgoal.verb == PICK_UP or in_hand):
            drops |= 1 << index
            loose |= 1 << hand
            if drop != NOTHING and subgoal.verb == PICK_UP:
                left |= 1 << drop
            hand = drop = NOTHING

        if loose & (subgoal.others if subgoal.verb == PUT else subgoal.targets):
            extra += 1 + DROP_COST * has(drops, index)
        else:
            walked |= 1 << index
            costs = finish_costs(w, at, subgoal.verb, subgoal.targets, subgoal.others, TOLL)
            for cell in range(w.size):
                finish[index, cell] = costs[cell]

        if subgoal.verb == PICK_UP:
            hand, drop, at[subgoal.thing] = subgoal.thing, NOTHING, NOTHING
            loose &= ~(1 << hand)
        elif subgoal.verb == PUT and hand != NOTHING:
            at[hand], hand = subgoal.cell, NOTHING
        elif subgoal.until == UNBOXED and w.content[subgoal.thing] != NOTHING:
            at[w.content[subgoal.thing]] = at[subgoal.thing]
            loose |= has(loose, subgoal.thing) << w.content[subgoal.thing]
        if subgoal.verb in (PICK_UP, OPEN):
            cleared[index + 1] |= 1 << subgoal.thing

    distances[:] = 0
    for index in range(len(subgoals) - 1, -1, -1):
        if has(walked, index):
            costs = entry_costs(w, cleared[index], TOLL)
            _prepend(w, finish[index], costs, distances)
            if has(drops, index):
                _prepend_drop(w, costs, distances)
    return left, extra


@kernel
def _prepend(w: World, finish: np.ndarray, costs: np.ndarray, distances: np.ndarray) -> None:
    """Turn the distances through the later sub-goals into those through one more before them."""
    for cell in range(w.size):
        for direction in range(4):
            pose, faced = 4 * cell + direction, cell + offset(w, direction)
            usable = costs[cell] != BARRED and finish[faced] < FAR and distances[pose] < FAR
            distances[pose] = distances[pose] + finish[faced] if usable else FAR
    spread(w, costs, distances, True)


@kernel
def _prepend_drop(w: World, costs: np.ndarray, distances: np.ndarray) -> None:
    """Add a drop, on any free cell that the shortest way does not enter next.

    A flat cost would leave Φ a local maximum where the agent faces its target with a full hand.
    """
    onward = distances.copy()
    for pose in range(4 * w.size):
        if onward[pose] < FAR:
            faced = (pose >> 2) + offset(w, pose & 3)
            aside = w.cells[faced] == 0 and onward[4 * faced + (pose & 3)] >= onward[pose]
            distances[pose] += 1 if aside else TOLL
    spread(w, costs, distances, True)
