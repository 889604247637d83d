"""A level and its mission as one fixed-size record, which Python and the kernels both read.

A cell is `(y + 1) * stride + x`, with a rim of wall so that no move leaves the array. A pose is
`4 * cell + direction`. Keys, balls, boxes, doors and goals are numbered, and a set of them is a
bit mask. `cells` holds 0 for nothing, `n + 1` for object n, and `-(8 * kind + colour)` for walls,
floor and lava.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

MAX_SIDE = 62
MAX_OBJECTS = 63
MAX_CLAUSES = 4

# minigrid's own codes.
UNSEEN, EMPTY, WALL, FLOOR, DOOR, KEY, BALL, BOX, GOAL, LAVA, AGENT = range(11)
OPENED, CLOSED, LOCKED = range(3)
LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
KINDS = {DOOR: "door", KEY: "key", BALL: "ball", BOX: "box", GOAL: "goal"}
GREY_WALL = -(8 * WALL + COLOURS.index("grey"))

# The verbs of clauses and sub-goals.
GO_TO, PICK_UP, OPEN, PUT, LET_GO = range(5)

# What ends an episode, besides goal squares and lava.
GOAL_RULES, BABYAI_RULES, VISIT_RULES, PUT_NEAR_RULES, RED_BLUE_RULES = range(5)

GOING, SUCCESS, FAILURE = range(3)
NOTHING = -1

WORLD = np.dtype(
    [
        ("width", "i4"),
        ("height", "i4"),
        ("stride", "i4"),
        ("size", "i4"),  # Cells in use, the rim included.
        ("pose", "i4"),
        ("held", "i4"),
        ("steps", "i4"),
        ("max_steps", "i4"),
        ("edits", "i4"),  # Grows whenever anything but the pose and the time changes.
        ("rules", "i4"),
        # Where MiniGrid's GoTo and PutNear levels placed their target. Only PutNear's rules read
        # it, but it is part of the fingerprint, which seeds a level's shuffled plan.
        ("spot", "i4"),
        ("clauses", "i4"),
        ("first", "i4"),  # This many clauses come before the rest, in any order.
        ("strict_order", "i4"),
        ("done", "i4"),  # A bit for each clause.
        ("objects", "i4"),
        ("verb", "i4", MAX_CLAUSES),
        ("strict", "i4", MAX_CLAUSES),
        ("held_before", "i4", MAX_CLAUSES),  # What was held when the clause was last checked.
        ("targets", "i8", MAX_CLAUSES),
        ("others", "i8", MAX_CLAUSES),  # What a target must be put next to.
        ("kind", "i1", MAX_OBJECTS + 1),
        ("colour", "i1", MAX_OBJECTS + 1),
        ("state", "i1", MAX_OBJECTS + 1),
        ("content", "i1", MAX_OBJECTS + 1),
        ("at", "i2", MAX_OBJECTS + 1),
        ("noted", "i2", MAX_OBJECTS + 1),  # `at` as of the last drop, which BabyAI goes by.
        ("cells", "i1", 4096),
    ]
)

World = Any
"""A `WORLD` record."""


def used_bytes(world: World) -> bytes:
    """The record without its unused cells."""
    return world.tobytes()[: WORLD.itemsize - len(world["cells"]) + int(world["size"])]


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
