"""What a policy writes down from its own views: where it has been, and what it saw there.

Notes are a vector of whole numbers, which is all zeros when an episode starts. They are made from
observations alone, with no action and no state of the env. The first few are named below. The rest
are a map, whose origin is the agent's first place. It wraps around, and keeps what is near.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.world import COLOURS
from llmguide.abstractions.jit import kernel
from llmguide.envs.grid.features import COLOUR_CHANNEL, VIEW_CHANNELS

STEP, X, Y, HEADING, FIRST_HEADING, HELD, HELD_PLACES, EVENT, IDLE, STALE, TICKS, MAP = range(12)
"""`IDLE` and `STALE` count the steps since anything changed, and since a new cell was seen."""
SIDE = 48
REACH, NOTES = SIDE // 2 - 1, MAP + SIDE * SIDE

STARTED, NOTHING, TURNED_LEFT, TURNED_RIGHT, MOVED, TOOK, DROPPED, OPENED, CHANGED = range(9)
EVENTS = 9

# A thing is 8·kind + colour. The kinds are the observation's channels, from 1.
UNKNOWN, EMPTY, WALL, FLOOR, OPEN, CLOSED, LOCKED, KEY, BALL, BOX, GOAL, LAVA, OTHER = range(13)
KINDS = 13
_ORIGIN, _VISIT, _CLOCK = 2**7, 2**12, 2**12 - 1
"""A cell is a sum, which float32 keeps exactly: its thing, `_ORIGIN`·(1 + the places that a thing
had before the agent moved it there), and `_VISIT`·(1 + the step of the last visit, by `_CLOCK`)."""

DX, DY = np.array([1, 0, -1, 0]), np.array([0, 1, 0, -1])


@kernel
def cell_at(x: int, y: int) -> int:
    return MAP + x % SIDE * SIDE + y % SIDE


@kernel
def thing_in(notes: np.ndarray, cell: int) -> int:
    return int(notes[cell]) & (_ORIGIN - 1)


@kernel
def age_of(notes: np.ndarray, cell: int) -> int:
    """The steps since the agent stood there, or -1 if it never has."""
    visit = int(notes[cell]) // _VISIT
    return (int(notes[STEP]) + 1 - visit) % _CLOCK if visit else -1


@kernel
def place_of(notes: np.ndarray, ahead: int, right: int) -> tuple[int, int]:
    way = int(notes[HEADING])
    x, y = int(notes[X]) + DX[way] * ahead, int(notes[Y]) + DY[way] * ahead
    return x - DY[way] * right, y + DX[way] * right


@kernel
def is_walkable(kind: int) -> bool:
    return kind == EMPTY or FLOOR <= kind <= OPEN


@kernel
def in_one_room(notes: np.ndarray, x: int, y: int, to_x: int, to_y: int) -> bool:
    """Whether a line with one corner joins two places, and crosses no known wall or door."""
    for across_first in (True, False):
        at_x, at_y = x, y
        while True:
            if at_x != to_x and (across_first or at_y == to_y):
                at_x += np.sign(to_x - at_x)
            else:
                at_y += np.sign(to_y - at_y)
            if at_x == to_x and at_y == to_y:
                return True
            kind = thing_in(notes, cell_at(at_x, at_y)) >> 3
            if kind == WALL or OPEN <= kind <= LOCKED:
                break
    return False


@kernel
def places_of(notes: np.ndarray, x: int, y: int) -> int:
    """Bits for left, right, in front and behind, as seen from the start and within its room."""
    origin = int(notes[cell_at(x, y)]) % _VISIT // _ORIGIN
    if origin:
        return origin - 1
    way = int(notes[FIRST_HEADING])
    ahead, right = x * DX[way] + y * DY[way], y * DX[way] - x * DY[way]
    bits = (right < 0) | (right > 0) << 1 | (ahead > 0) << 2 | (ahead < 0) << 3
    return bits if in_one_room(notes, 0, 0, x, y) else 0


@kernel
def read_view(obs: np.ndarray, view: np.ndarray) -> None:
    """Fill `view`, which is by column and row, with the things in an observation."""
    things = view.reshape(-1)
    for index in range(len(things)):
        first, kind, colour = index * VIEW_CHANNELS, UNKNOWN, 0
        for channel in range(COLOUR_CHANNEL):
            if obs[first + channel]:
                kind = OTHER if kind else channel + 1
        for channel in range(len(COLOURS) if kind > FLOOR else 0):
            if obs[first + COLOUR_CHANNEL + channel]:
                colour = channel
        things[index] = 8 * kind + colour


@kernel
def note_view(notes: np.ndarray, view: np.ndarray, heading: int) -> int:
    """Work out what the last step did, and add the view to the map. Gives what was held before."""
    side, held = len(view), int(notes[HELD])
    hand = view[side // 2, side - 1]
    notes[HELD] = hand = hand if hand >> 3 > EMPTY else 0
    turn, notes[HEADING] = (heading - int(notes[HEADING])) & 3, heading
    x, y = place_of(notes, 1, 0)
    before, now = thing_in(notes, cell_at(x, y)), view[side // 2, side - 2]
    may_enter = is_walkable(before >> 3) or before >> 3 >= GOAL
    if not notes[STEP]:
        notes[FIRST_HEADING], event = heading, STARTED
    elif turn:
        event = TURNED_RIGHT if turn == 1 else TURNED_LEFT
    elif hand and not held:
        notes[HELD_PLACES], event = places_of(notes, x, y), TOOK
    elif held and not hand:
        event = DROPPED
    elif may_enter and _surprises(notes, view, 1) < _surprises(notes, view, 0):
        _advance(notes, x, y)
        event = MOVED
    elif before != now:
        event = OPENED if now >> 3 == OPEN else CHANGED
    else:
        event = NOTHING
    notes[STEP] += 1
    notes[EVENT], notes[IDLE] = event, (notes[IDLE] + 1) * (event == NOTHING)
    notes[STALE] = 0 if _paste(notes, view) else notes[STALE] + 1
    if event == DROPPED and not int(notes[cell_at(x, y)]) % _VISIT // _ORIGIN:
        notes[cell_at(x, y)] += _ORIGIN * (1 + notes[HELD_PLACES])
    return held


@kernel
def _surprises(notes: np.ndarray, view: np.ndarray, moved: int) -> int:
    """How many cells differ from the map, if the agent has `moved` so many cells forward.

    Where nothing but bare floor is in view, a move looks like none, and counts as none.
    """
    side, count = len(view), 0
    for column in range(side):
        for row in range(side - 1):
            if view[column, row]:
                x, y = place_of(notes, side - 1 - row + moved, column - side // 2)
                known = thing_in(notes, cell_at(x, y))
                count += known != 0 and known != view[column, row]
    return count


@kernel
def _advance(notes: np.ndarray, x: int, y: int) -> None:
    notes[X], notes[Y] = x, y
    for right in range(SIDE):  # The far edge of the map becomes the near one.
        far_x, far_y = place_of(notes, SIDE // 2, right)
        notes[cell_at(far_x, far_y)] = 0


@kernel
def _paste(notes: np.ndarray, view: np.ndarray) -> bool:
    """Whether any cell was new."""
    side, new = len(view), False
    for column in range(side):
        for row in range(side):
            x, y = place_of(notes, side - 1 - row, column - side // 2)
            cell = cell_at(x, y)
            known = thing_in(notes, cell)
            if column == side // 2 and row == side - 1:  # The view shows the hand here.
                notes[cell] = (known or 8 * EMPTY) + _VISIT * (1 + notes[STEP] % _CLOCK)
            elif view[column, row] and view[column, row] != known:
                notes[cell] += view[column, row] - notes[cell] % _VISIT
                new |= not known
    return new
