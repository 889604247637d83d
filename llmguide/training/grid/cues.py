"""The inputs of the memory policy: an observation, and then *cues* that are read off the notes.

A cue is a flag. Each says where something lies, as seen from the agent, or what has happened. None
is the result of a search for a route, and none says what to do. Saved models rely on their order.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.world import MAX_CLAUSES
from llmguide.abstractions.jit import kernel
from llmguide.envs.grid.features import VIEW_CHANNELS
from llmguide.training.fast.sparse import Rows
from llmguide.training.grid import notes as n
from llmguide.training.grid.clauses import (
    ROLES,
    due_roles,
    names_a_place,
    read_clauses,
    roles_at,
    tick,
)
from llmguide.training.grid.notes import (
    age_of,
    cell_at,
    in_one_room,
    is_walkable,
    note_view,
    place_of,
    read_view,
    thing_in,
)

_AGES, _BANDS = np.array([0, 8, 24, 64, 160]), np.array([-6, -2, 0, 1, 3, 7])
_COUNTS = 2 ** np.arange(10)

# What a remembered thing can be marked as. A key fits a locked door that has been seen, and such a
# door fits the key in hand. An open door is marked by when the agent last went through it.
_WANTED, _KEY_FITS, _DOOR_FITS, _SHUT, _LOCKED, _PASSED = range(6)
_MARKS = _PASSED + len(_AGES) + 1
_SECTORS = (len(_BANDS) + 1) ** 2
_RAY_ENDS, _RAY_LENGTHS = 4, 5

_SIZES = (
    2 * _MARKS * _SECTORS,  # A marked thing, by its room and its sector.
    3 * _RAY_ENDS * _RAY_LENGTHS,  # What lies straight to the right, behind and to the left.
    2 * n.KINDS,  # What is faced, by whether the hand is full. So are the next three.
    2 * ROLES,  # The role of what is faced.
    2 * ROLES,  # The roles that are due.
    2 * n.EVENTS,
    2 * _MARKS,  # That any thing in a room has a mark.
    3 * (len(_COUNTS) + 1),  # The notes' three counts of steps.
    MAX_CLAUSES,  # The ticks.
    1,  # That the key in hand fits a door.
    2 * _SECTORS,  # Where the agent started, while it wants something such as "on your left".
)
(
    _AROUND,
    _RAYS,
    _FACED,
    _FACED_ROLE,
    _DUE,
    _EVENT,
    _ANY,
    _STEPS,
    _TICKED,
    _OPENER,
    _HOME,
    _IN_VIEW,
) = np.cumsum([0, *_SIZES]).tolist()
_PLANES = _MARKS + ROLES + 1
"""Each cell in view has its marks, its roles, and whether the agent has stood on it."""
MOST_CUES = 512
"""In one step. Any more are left out."""


def cue_count(view_size: int) -> int:
    return int(_IN_VIEW + _PLANES * view_size**2)


@kernel
def write_inputs(
    obs: np.ndarray, notes: np.ndarray, view_size: int, rows: Rows, first: int
) -> None:
    """Bring each row of `notes` up to date, and write its inputs from the row `first` on.

    There must be room for `MOST_CUES` and a whole observation in each. With a `view_size` of 0 it
    takes no notes.
    """
    starts, columns, entries = rows
    view, cues = np.empty((view_size, view_size), np.int64), np.empty(MOST_CUES + 1, np.int64)
    rest = view_size**2 * VIEW_CHANNELS
    for env in range(len(obs)):
        own, end = obs[env], starts[first + env]
        for column in range(len(own)):
            if own[column] != 0:
                columns[end], entries[end] = column, own[column]
                end += 1
        cues[0] = 0
        if view_size:
            read_view(own, view)
            held = note_view(notes[env], view, own[rest : rest + 4].argmax())
            clauses = read_clauses(own[rest + 4 :])
            tick(notes[env], clauses, held)
            _read(notes[env], clauses, view_size, cues)
        for index in range(cues[0]):
            columns[end + index], entries[end + index] = len(own) + cues[index + 1], 1
        starts[first + env + 1] = end + cues[0]


@kernel
def _add(cues: np.ndarray, cue: int) -> None:
    """The first entry counts the rest."""
    if cues[0] < MOST_CUES:
        cues[0] += 1
        cues[cues[0]] = cue


@kernel
def _band(limits: np.ndarray, value: float) -> int:
    band = 0
    for limit in limits:
        band += value >= limit
    return band


@kernel
def _locate(notes: np.ndarray, dx: int, dy: int) -> tuple[bool, int, int, int]:
    """Whether a place is in the agent's room, how far ahead and to the right, and its sector."""
    x, y, way = int(notes[n.X]), int(notes[n.Y]), int(notes[n.HEADING])
    ahead, right = dx * n.DX[way] + dy * n.DY[way], dy * n.DX[way] - dx * n.DY[way]
    sector = _band(_BANDS, ahead) * (len(_BANDS) + 1) + _band(_BANDS, right)
    return in_one_room(notes, x, y, x + dx, y + dy), ahead, right, sector


@kernel
def _read(notes: np.ndarray, clauses: np.ndarray, side: int, cues: np.ndarray) -> None:
    due, full = due_roles(notes, clauses), notes[n.HELD] != 0
    x, y = place_of(notes, 1, 0)
    _add(cues, _FACED + 2 * (thing_in(notes, cell_at(x, y)) >> 3) + full)
    faced = roles_at(notes, clauses, due, x, y)
    for role in range(ROLES):
        if faced >> role & 1:
            _add(cues, _FACED_ROLE + 2 * role + full)
        if role in due:
            _add(cues, _DUE + 2 * role + full)
    _add(cues, _EVENT + 2 * int(notes[n.EVENT]) + full)
    for index, count in enumerate((n.STEP, n.IDLE, n.STALE)):
        _add(cues, _STEPS + 3 * _band(_COUNTS, notes[count]) + index)
    for index in range(MAX_CLAUSES):
        if int(notes[n.TICKS]) >> index & 1:
            _add(cues, _TICKED + index)
    if names_a_place(clauses, due):
        near, _, _, sector = _locate(notes, -int(notes[n.X]), -int(notes[n.Y]))
        _add(cues, _HOME + 2 * sector + near)
    _read_rays(notes, cues)
    for ahead in range(1, side):
        for right in range(-(side // 2), side // 2 + 1):
            x, y = place_of(notes, ahead, right)
            if age_of(notes, cell_at(x, y)) >= 0:
                _add(cues, _IN_VIEW + (ahead * side + right + side // 2 + 1) * _PLANES - 1)
    _read_things(notes, clauses, due, side, cues)


@kernel
def _read_rays(notes: np.ndarray, cues: np.ndarray) -> None:
    for turn in range(3):
        way, length, kind = (int(notes[n.HEADING]) + turn + 1) & 3, 0, n.EMPTY
        while length < n.REACH and is_walkable(kind) and kind != n.OPEN:
            length += 1
            x, y = int(notes[n.X]) + length * n.DX[way], int(notes[n.Y]) + length * n.DY[way]
            kind = thing_in(notes, cell_at(x, y)) >> 3
        end = 0 if kind == n.UNKNOWN else 1 if kind == n.WALL else 2 if kind <= n.LOCKED else 3
        _add(cues, _RAYS + (turn * _RAY_ENDS + end) * _RAY_LENGTHS + min(length, _RAY_LENGTHS) - 1)


@kernel
def _read_things(
    notes: np.ndarray, clauses: np.ndarray, due: np.ndarray, side: int, cues: np.ndarray
) -> None:
    cells, count, locks = np.empty(MOST_CUES, np.int64), 0, 0
    for cell in range(n.MAP, n.NOTES):
        if notes[cell] >= 8 * n.OPEN and count < MOST_CUES:
            thing = thing_in(notes, cell)
            cells[count] = cell
            count += n.OPEN <= thing >> 3 <= n.GOAL
            locks |= (thing >> 3 == n.LOCKED) << (thing & 7)
    held, here_x, here_y, marked = int(notes[n.HELD]), int(notes[n.X]), int(notes[n.Y]), 0
    if held >> 3 == n.KEY and locks >> (held & 7) & 1:
        _add(cues, _OPENER)
    for cell in cells[:count]:
        dx = ((cell - n.MAP) // n.SIDE - here_x + n.REACH) % n.SIDE - n.REACH
        dy = (cell - n.MAP - here_y + n.REACH) % n.SIDE - n.REACH
        roles = roles_at(notes, clauses, due, here_x + dx, here_y + dy)
        marks = _marks(notes, cell, locks) | (roles != 0) << _WANTED
        if not marks:
            continue
        near, ahead, right, sector = _locate(notes, dx, dy)
        for mark in range(_MARKS if near else _PASSED):
            if marks >> mark & 1:
                _add(cues, _AROUND + (2 * mark + near) * _SECTORS + sector)
                marked |= 1 << (2 * mark + near)
        if 0 <= ahead < side and abs(right) <= side // 2 and near:
            for plane in range(_MARKS + ROLES):
                if (marks | roles << _MARKS) >> plane & 1:
                    _add(cues, _IN_VIEW + (ahead * side + right + side // 2) * _PLANES + plane)
    for index in range(2 * _MARKS):
        if marked >> index & 1:
            _add(cues, _ANY + index)


@kernel
def _marks(notes: np.ndarray, cell: int, locks: int) -> int:
    kind, colour = divmod(thing_in(notes, cell), 8)
    if kind == n.OPEN:
        return 1 << (_PASSED + _band(_AGES, age_of(notes, cell)))
    if kind == n.LOCKED:
        return 1 << (_DOOR_FITS if notes[n.HELD] == 8 * n.KEY + colour else _LOCKED)
    return (kind == n.CLOSED) << _SHUT | (kind == n.KEY and locks >> colour & 1 == 1) << _KEY_FITS
