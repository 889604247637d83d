"""The states and actions of a transition table, in words."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from llmguide.core import State
from llmguide.wrappers import numbers_of

_STANDS = ("red", "green", "yellow", "blue")
_SIDES = {"Above": (-1, 0), "Below": (1, 0), "To the left": (0, -1), "To the right": (0, 1)}


class TableWording(NamedTuple):
    """The task in words, each action's name, and a function that puts a state in words."""

    description: str
    actions: dict[int, str]
    describe: Callable[[State], str]


def words_for(env: Any) -> TableWording:
    """An env of another kind can offer `get_action_meanings()` and `describe_state(state)`."""
    if isinstance(env, TaxiEnv):
        return _taxi_wording(env)
    if isinstance(env, FrozenLakeEnv):
        kinds = np.ravel(env.desc).astype(str).tolist()
        return _walk_wording(
            "on a frozen lake", "left down right up", kinds, len(env.desc[0]), "a hole"
        )
    if isinstance(env, CliffWalkingEnv):
        kinds = [*("H" if cliff else "F" for cliff in env._cliff.ravel()[:-1]), "G"]
        return _walk_wording(
            "beside a cliff", "up right down left", kinds, env.shape[1], "the cliff"
        )
    numbers = numbers_of(env.action_space)
    names = [f"take action {number}" for number in numbers]
    if hasattr(env, "get_action_meanings"):
        names = list(env.get_action_meanings())
    describe = getattr(env, "describe_state", "You are in state {}.".format)
    return TableWording("", dict(zip(numbers, names, strict=True)), describe)


def _offset_text(rows: int, columns: int, ways: tuple[str, str, str, str]) -> str:
    """`ways` are the words for up, down, left and right."""
    parts = [f"{abs(n)} {ways[first + (n > 0)]}" for first, n in ((0, rows), (2, columns)) if n]
    return " and ".join(parts) or "here"


def _taxi_wording(env: TaxiEnv) -> TableWording:
    moves = [f"drive {way}" for way in ("south", "north", "east", "west")]
    names = dict(enumerate([*moves, "pick up the passenger", "drop off the passenger"]))
    # A problem may be sent to another process, and must not take the env and its window along.
    parts = {state: tuple(map(int, env.decode(state))) for state in env.P}
    describe = partial(_describe_taxi, parts, list(env.locs))
    return TableWording("It drives a taxi, and delivers a passenger.", names, describe)


def _describe_taxi(
    parts: dict[int, tuple[int, ...]], stands: list[tuple[int, int]], state: int
) -> str:
    row, column, passenger, destination = parts[state]

    def stand(number: int) -> str:
        down, across = stands[number]
        way = _offset_text(down - row, across - column, ("north", "south", "west", "east"))
        return f"the {_STANDS[number]} stand, which is {way}"

    where = "is in the taxi" if passenger == len(stands) else f"waits at {stand(passenger)}"
    return (
        f"The taxi is in row {row}, column {column}. The passenger {where}, and must go to "
        f"{stand(destination)}."
    )


def _walk_wording(place: str, ways: str, kinds: list[str], width: int, danger: str) -> TableWording:
    cells = {divmod(index, width): kind for index, kind in enumerate(kinds)}
    return TableWording(
        f"It walks {place}, and must not step into {danger}.",
        dict(enumerate(f"move {way}" for way in ways.split())),
        partial(_describe_walk, cells, width, danger),
    )


def _describe_walk(cells: dict[tuple[int, int], str], width: int, danger: str, state: int) -> str:
    row, column = divmod(state, width)
    goals = (cell for cell, kind in cells.items() if kind == "G")
    down, across = min(goals, key=lambda goal: abs(goal[0] - row) + abs(goal[1] - column))
    way = _offset_text(down - row, across - column, ("up", "down", "left", "right"))
    near = (side for side, (r, c) in _SIDES.items() if cells.get((row + r, column + c)) == "H")
    warnings = "".join(f" {side} is {danger}." for side in near)
    return f"You are in row {row}, column {column}.{warnings} The goal is {way}."
