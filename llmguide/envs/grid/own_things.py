"""Codes for a user's own object types, states, colours and mission words.

They take no inputs of their own, so the size of an observation never depends on what is registered.
Where minigrid's own things set one input of a group, each of these sets a combination.
"""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from itertools import combinations, product

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX

from llmguide.abstractions.grid.world import AGENT, COLOURS, DOOR, FLOOR, LAVA, UNSEEN, WALL
from llmguide.core import InputError
from llmguide.envs.grid.features import COLOUR_CHANNEL
from llmguide.envs.grid.mission_text import CLAUSE_SIZE, has_more_clauses, mission_code

MAX_KINDS, MAX_STATES, MAX_COLOURS = 64, 32, 63

_TERRAIN_COLOURS = {WALL: "grey", FLOOR: "blue", LAVA: "red"}
_STOCK_WORDS = frozenset(
    [
        "a",
        "after",
        "and",
        "ball",
        "behind",
        "box",
        "door",
        "fetch",
        "from",
        "front",
        "get",
        "go",
        "goal",
        "in",
        "key",
        "left",
        "must",
        "near",
        "next",
        "object",
        "of",
        "on",
        "open",
        "pick",
        "put",
        "right",
        "room",
        "the",
        "then",
        "to",
        "unlock",
        "up",
        "you",
        "your",
    ]
) | {*COLOURS}


def _combinations(count: int) -> list[tuple[int, ...]]:
    return [each for size in range(1, count + 1) for each in combinations(range(count), size)]


def _is_stock(kind: int, state: int) -> bool:
    return kind in (UNSEEN, AGENT) or (kind < AGENT and state <= 2 * (kind == DOOR))


_COLOUR_INPUTS = _combinations(len(COLOURS))
_KIND_INPUTS = dict(
    zip(
        (
            (kind, state)
            for state, kind in product(range(MAX_STATES), range(MAX_KINDS))
            if not _is_stock(kind, state)
        ),
        _combinations(COLOUR_CHANNEL)[COLOUR_CHANNEL:],
        strict=False,
    )
)


def write_own_things(image: np.ndarray, cells: np.ndarray) -> None:
    """Mend the rows of `cells` for the rows of `image` that minigrid's own levels never have."""
    codes = image.astype(np.uint8, copy=False).tobytes()
    for index, code in enumerate(zip(codes[::3], codes[1::3], codes[2::3], strict=True)):
        if (inputs := _inputs(*code)) is not None:
            cells[index, : len(inputs)] = inputs


@lru_cache(maxsize=4096)
def _inputs(kind: int, colour: int, state: int) -> np.ndarray | None:
    usual = _TERRAIN_COLOURS.get(kind)
    plain = colour == COLOURS.index(usual) if usual else colour < len(COLOURS)
    if kind in (UNSEEN, AGENT) or (plain and _is_stock(kind, state)):
        return None
    if kind >= MAX_KINDS or state >= MAX_STATES or colour >= MAX_COLOURS:
        name = next((name for name, code in OBJECT_TO_IDX.items() if code == kind), "object")
        raise InputError(
            f"The {name} has the type {kind}, the colour {colour} and the state {state}. The "
            f"encoder takes types below {MAX_KINDS}, colours below {MAX_COLOURS} and states below "
            f"{MAX_STATES}. Use smaller numbers, or llmguide.wrap with an encoder of your own."
        )
    inputs = np.zeros(COLOUR_CHANNEL + len(COLOURS), np.float32)
    stock = [kind - 1 + (state if kind == DOOR else 2 * (kind > DOOR))]
    inputs[list(_KIND_INPUTS.get((kind, state), stock))] = 1
    inputs[COLOUR_CHANNEL:][list(_COLOUR_INPUTS[colour])] = 1
    return inputs


@lru_cache(maxsize=4096)
def own_mission_code(text: str, only_mission: str | None) -> np.ndarray:
    """`mission_code`, with a digest of the text in the last clause if that code loses some of it.

    A level's `only_mission` tells the agent nothing, and gets none unless it names a user's thing.
    """
    code, words = mission_code(text), re.findall(r"\w+", text.lower())
    own = {name for name, kind in OBJECT_TO_IDX.items() if kind > AGENT} | (
        COLOR_TO_IDX.keys() - {*COLOURS}
    )
    understood = _STOCK_WORDS.issuperset(words) and not has_more_clauses(text)
    if understood or (text == only_mission and own.isdisjoint(words)):
        return code
    digest = np.frombuffer(hashlib.sha256(" ".join(words).encode()).digest(), np.uint8)
    code = code.copy()
    code[-CLAUSE_SIZE:] ^= np.unpackbits(digest)[:CLAUSE_SIZE]
    return code
