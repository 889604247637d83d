"""Text-Nav: an errand in a house of ten rooms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from llmguide.abstractions import FromFunctions
from llmguide.arguments import flag
from llmguide.text.tasks.base import HISTORY, TextTask, TurnResult, plain_command

_DOORS = (
    ("kitchen", "east", "dining room"),
    ("dining room", "east", "lounge"),
    ("lounge", "east", "porch"),
    ("dining room", "south", "hall"),
    ("study", "east", "hall"),
    ("hall", "east", "corridor"),
    ("hall", "south", "laundry"),
    ("corridor", "east", "bathroom"),
    ("corridor", "south", "bedroom"),
)
_BACK = {"east": "west", "south": "north"}
_WAYS = (*_DOORS, *((to, _BACK[way], room) for room, way, to in _DOORS))
_EXITS = {room: {way: to for at, way, to in _WAYS if at == room} for room, _, _ in _WAYS}
_EAT = "eat stale food"


class State(NamedTuple):
    room: str
    food: str = "bedroom"
    door: str = "closed"


@cache
def _moves(state: State) -> dict[str, State]:
    moves = {f"go {way}": state._replace(room=to) for way, to in _EXITS[state.room].items()}
    if state.food == state.room:
        moves["take stale food"] = state._replace(food="bag")
    if state.room == "kitchen" and state.door == "closed":
        moves["open fridge"] = state._replace(door="open")
    elif state.room == "kitchen":
        moves["close fridge"] = state._replace(door="closed")
        if state.food == "bag":
            moves["put stale food in fridge"] = state._replace(food="fridge")
    return moves


def _done(state: State) -> bool:
    return (state.food, state.door) == ("fridge", "closed")


@cache
def _best_move(state: State) -> str:
    waiting = [(after, move) for move, after in _moves(state).items()]
    seen = {state}
    for after, first in waiting:
        if _done(after):
            break
        if after not in seen:
            seen.add(after)
            waiting += [(later, first) for later in _moves(after).values()]
    return first


def _full_view(state: State) -> str:
    return (
        f"You are in the {state.room}.\nExits: {', '.join(_EXITS[state.room])}.\n"
        f"The stale food is in the {state.food}.\nThe fridge is {state.door}."
    )


def _local_view(state: State) -> str:
    fridge = state.room == "kitchen"
    food = state.food in (state.room, "bag") or (fridge and state.food == "fridge")
    where = "here" if state.food == state.room else f"in the {state.food}"
    return (
        f"Exits: {', '.join(_EXITS[state.room])}."
        + f" The stale food is {where}." * food
        + f" The fridge is {state.door}." * fridge
    )


def _state(obs: str) -> State:
    pattern = r"You are in the (.*)\.\n.*\nThe stale food is in the (.*)\.\nThe fridge is (.*)\."
    return State(*re.findall(pattern, obs)[-1])


def _in_words(state: State) -> str:
    return _full_view(state).replace("\n", " ")


_RULES = "Find the stale food, put it in the kitchen's fridge, and close the fridge."
_ABSTRACTION = FromFunctions(
    _state,
    _moves,
    _done,
    describe=_in_words,
    description=_RULES,
    actions={
        move: move
        for room in _EXITS
        for state in (State(room), State(room, "bag", "open"))
        for move in _moves(state)
    },
)


class TextNav(TextTask[str]):
    """The errand pays 1, within 30 commands. Eating the food loses. Other text uses a turn.

    Args:
        partial: Hide the room's name and all that is elsewhere, and show the last 40 lines.
    """

    rules, cases, worst, limit, limit_ends = _RULES, tuple(_EXITS), 0.0, 30, False
    noise, data_episodes = 0.5, 1000

    def __init__(self, partial: bool = False) -> None:
        super().__init__()
        self._see = _local_view if flag("partial", partial) else _full_view
        self.abstraction = None if partial else _ABSTRACTION

    def actions(self) -> Sequence[str]:
        return (*_moves(self._now), *[_EAT] * (self._now.food == "bag"))

    def expert(self) -> str:
        """It knows its room. One that does not can still search the whole house in time."""
        return _best_move(self._now)

    def _start(self, case: str) -> None:
        self._now = State(case)
        self._lines = [self._see(self._now)]

    def _act(self, text: str) -> TurnResult:
        eaten = plain_command(text) == _EAT and self._now.food == "bag"
        self._now = _moves(self._now).get(plain_command(text), self._now)
        self._lines += [f"> {text}", self._see(self._now)]
        return TurnResult(_done(self._now), eaten or _done(self._now), _done(self._now))

    def _observe(self) -> str:
        return "\n".join(self._lines[-1 if self._see is _full_view else -HISTORY :])
