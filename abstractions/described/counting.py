"""Counts the rises that are left in a state, for steps and needs that are given as tables."""

from __future__ import annotations

import math

import numpy as np

from llmguide.abstractions.jit import kernel

STEP = np.dtype(
    [
        ("feature", "i8"),
        ("gives", "f8"),
        ("whole", "?"),
        ("weight", "f8"),
        ("opposite", "i8"),
        ("end", "i8"),
    ],
    align=True,
)
"""`opposite` is the step that raises what this one lowers, or −1. Its needs lie before `end`."""
NEED = np.dtype([("step", "i8"), ("level", "f8"), ("uses", "f8"), ("when", "i8")])
ALWAYS, FIRST, EARLIER, IN_SIGHT, ON_ARRIVAL = range(5)
DONE, WAITING, READY = range(3)
STATUS, LEAST_STATUS, RISES, _KEPT, _ONCE, _SPENT = range(6)
MOST_NOVELTY = 4.0
REAL_RANGE = 0.3
"""A real number takes one rise to reach its level, and this much more for its whole range."""


def new_sheet(steps: int) -> np.ndarray:
    """Where `work_in` writes each step's `STATUS`, the least that it has had, and its `RISES`."""
    return np.full((6, steps), float(READY))


@kernel
def work_in(
    row: np.ndarray,
    start: np.ndarray,
    size: int,
    steps: np.ndarray,
    needs: np.ndarray,
    novelty: np.ndarray,
    sheet: np.ndarray,
) -> tuple[float, int]:
    """A bill of materials: a step's demand gives its rises, and those the demand for its needs.

    Gives the weighted sum of the rises, with the novelty that is left, and the deepest ready step.
    """
    total, following, first = _novelty_left(row, start, size, novelty), -1, 0
    status, rises, kept, once, spent = (
        sheet[STATUS],
        sheet[RISES],
        sheet[_KEPT],
        sheet[_ONCE],
        sheet[_SPENT],
    )
    for place in range(len(steps)):
        rises[place], kept[place], once[place], spent[place] = 0, -np.inf, -np.inf, 0
    kept[0] = 1
    for place in range(len(steps)):
        step = steps[place]
        have, highest = row[step["feature"]], row[2 * size + step["feature"]]
        wanted = max(kept[place] + spent[place], once[place])
        if step["opposite"] >= 0 and kept[step["opposite"]] + wanted > 0:
            have = min(have, -kept[step["opposite"]])  # It must first go the other way.
        lacking = min(max(wanted - have, 0.0) / step["gives"], 1e9)
        rises[place] += (
            np.ceil(lacking - 1e-6) if step["whole"] else REAL_RANGE * lacking + (lacking > 0)
        )
        total += rises[place] * step["weight"]
        status[place] = READY if rises[place] > 0 else DONE
        short, again = False, highest > start[step["feature"]]
        for at in range(first, step["end"] if rises[place] > 0 else first):
            other, level, uses, when = (
                needs[at]["step"],
                needs[at]["level"],
                needs[at]["uses"],
                needs[at]["when"],
            )
            feature = steps[other]["feature"]
            never = row[2 * size + feature] < level
            if again and (when == FIRST or when == EARLIER):  # noqa: SIM109
                continue
            if when == IN_SIGHT and status[place] == WAITING:
                rises[other] += (
                    1  # By then it may be out of sight, so staying with it pays nothing.
                )
            elif when == EARLIER or (short and not uses and when != ON_ARRIVAL):
                # A place or a tool may be left until the rest is there. Coming back is a rise.
                total += step["weight"] * (when != EARLIER)
                if never:
                    once[other], status[place] = max(once[other], level), WAITING
            else:
                kept[other] = max(kept[other], level - uses)
                spent[other] += uses * np.ceil(rises[place])
                if row[feature] < level and when != ON_ARRIVAL:
                    status[place], short = WAITING, short or uses > 0
        if status[place] == READY and step["weight"] > 0:
            following = place
        sheet[LEAST_STATUS, place] = min(sheet[LEAST_STATUS, place], status[place])
        first = step["end"]
    return total, following


@kernel
def _novelty_left(row: np.ndarray, start: np.ndarray, size: int, novelty: np.ndarray) -> float:
    """It shrinks with each feature that has risen, and is never used up."""
    gained = whole = 0.0
    for feature in range(len(novelty)):
        whole += novelty[feature]
        gained += novelty[feature] * (row[2 * size + feature] > start[feature])
    most = 2 * min(whole, MOST_NOVELTY)
    return most * math.exp(-gained / most) if most else 0.0
