"""Reads a mission's clauses against the notes: which have been seen done, and what the rest name.

It goes by the observation's numbers for the mission, and never by the env's own verdict.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.grid.world import COLOURS, GO_TO, MAX_CLAUSES, OPEN, PICK_UP, PUT
from llmguide.abstractions.jit import kernel
from llmguide.envs.grid.mission_text import CLAUSE_SIZE, THING_SIZE
from llmguide.training.grid import notes as n
from llmguide.training.grid.notes import cell_at, place_of, places_of, thing_in

ROLES, BESIDE, _NO_VERB = 6, 4, 5
"""A thing's role is its clause's verb, or `BESIDE` if what is held belongs next to it."""

# The columns of a table of clauses. A description is three masks: kinds, colours and places.
_VERB, _WAITS, _FIRST, _SECOND, _COLUMNS = 0, 1, 2, 5, 8
_DOORS = 1 << n.OPEN | 1 << n.CLOSED | 1 << n.LOCKED
_NOUNS = np.array([_DOORS, 1 << n.KEY, 1 << n.BALL, 1 << n.BOX, 1 << n.GOAL])
_ANY_NOUN = int(_NOUNS.sum())


@kernel
def read_clauses(mission: np.ndarray) -> np.ndarray:
    """A row for each clause, in the order in which they are to be done."""
    table, count = np.zeros((MAX_CLAUSES, _COLUMNS), np.int64), 0
    while count < MAX_CLAUSES and mission[count * CLAUSE_SIZE :][:CLAUSE_SIZE].any():
        own, row = mission[count * CLAUSE_SIZE :], table[count]
        row[_VERB] = own[: PUT + 1].argmax() if own[: PUT + 1].any() else _NO_VERB
        row[_WAITS] = own[PUT + 1]
        for column, start in ((_FIRST, PUT + 2), (_SECOND, PUT + 2 + THING_SIZE)):
            kinds = flags = 0
            for index in range(THING_SIZE):
                if own[start + index] and index < len(_NOUNS):
                    kinds |= _NOUNS[index]
                elif own[start + index]:
                    flags |= 1 << (index - len(_NOUNS))
            row[column] = kinds or _ANY_NOUN
            row[column + 1] = flags & ((1 << len(COLOURS)) - 1) or -1
            row[column + 2] = flags >> len(COLOURS)
        count += 1
    return table[:count]


@kernel
def _looks_like(clause: np.ndarray, column: int, thing: int) -> bool:
    return clause[column] >> (thing >> 3) & clause[column + 1] >> (thing & 7) & 1 == 1


@kernel
def _names(notes: np.ndarray, clause: np.ndarray, column: int, x: int, y: int) -> bool:
    if not _looks_like(clause, column, thing_in(notes, cell_at(x, y))):
        return False
    return not clause[column + 2] or clause[column + 2] & places_of(notes, x, y) != 0


@kernel
def _names_held(notes: np.ndarray, clause: np.ndarray, held: int) -> bool:
    places = clause[_FIRST + 2]
    return _looks_like(clause, _FIRST, held) and (
        not places or places & int(notes[n.HELD_PLACES]) != 0
    )


@kernel
def is_due(notes: np.ndarray, clauses: np.ndarray, index: int) -> bool:
    """It has no tick, and waits for no clause that has none."""
    ticks = int(notes[n.TICKS])
    for earlier in range(index if clauses[index, _WAITS] else 0):
        if not (clauses[earlier, _WAITS] or ticks >> earlier & 1):
            return False
    return not ticks >> index & 1


@kernel
def tick(notes: np.ndarray, clauses: np.ndarray, held_before: int) -> None:
    """Tick what the last step has done. If that is all, yet the episode goes on, start again."""
    event, (x, y) = notes[n.EVENT], place_of(notes, 1, 0)
    for index, clause in enumerate(clauses):
        if event == n.STARTED or not is_due(notes, clauses, index):
            continue
        done = False
        if clause[_VERB] == GO_TO or (clause[_VERB] == OPEN and event == n.OPENED):
            done = _names(notes, clause, _FIRST, x, y)
        elif clause[_VERB] == PICK_UP and event == n.TOOK:
            done = _names_held(notes, clause, int(notes[n.HELD]))
        elif (
            clause[_VERB] == PUT and event == n.DROPPED and _names_held(notes, clause, held_before)
        ):
            for way in range(4):
                done |= _names(notes, clause, _SECOND, x + n.DX[way], y + n.DY[way])
        notes[n.TICKS] += done << index
    if notes[n.TICKS] == (1 << len(clauses)) - 1:
        notes[n.TICKS] = 0


@kernel
def due_roles(notes: np.ndarray, clauses: np.ndarray) -> np.ndarray:
    """For each clause, the role of the things that it wants now, or -1 if it is not due."""
    roles = np.full(len(clauses), -1)
    for index, clause in enumerate(clauses):
        if is_due(notes, clauses, index):
            carrying = clause[_VERB] == PUT and _names_held(notes, clause, int(notes[n.HELD]))
            roles[index] = BESIDE if carrying else clause[_VERB]
    return roles


@kernel
def names_a_place(clauses: np.ndarray, due: np.ndarray) -> bool:
    """Whether anything that is wanted now is named by where it lay at the start."""
    for index, role in enumerate(due):
        if role >= 0 and clauses[index, (_SECOND if role == BESIDE else _FIRST) + 2]:
            return True
    return False


@kernel
def roles_at(notes: np.ndarray, clauses: np.ndarray, due: np.ndarray, x: int, y: int) -> int:
    """A bit for each role of the thing at a place."""
    bits = 0
    for index, role in enumerate(due):
        if role >= 0 and _names(notes, clauses[index], _SECOND if role == BESIDE else _FIRST, x, y):
            bits |= 1 << role
    return bits
