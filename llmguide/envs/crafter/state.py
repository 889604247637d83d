"""What a compiled game holds beside its scene: the random stream, the creatures and the chunks."""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.abstractions.crafter.facts import inside
from llmguide.abstractions.crafter.scene import SIDE, WALKABLE, Scene
from llmguide.abstractions.jit import kernel

CHUNK, CHUNKS = 12, 6
PLAYER = -1
_WORDS, _CREATURES = 624, 2 * SIDE * SIDE

GAME = np.dtype(
    [
        ("key", "u4", _WORDS),  # With `used`, the state of numpy's `RandomState`.
        ("used", "i8"),
        ("occupant", "i2", (SIDE, SIDE)),  # A creature's number, `PLAYER`, or 0.
        ("count", "i8"),  # Creatures are numbered from 1, oldest first.
        ("kind", "i1", _CREATURES),  # A look, or 0 once it is removed.
        ("x", "i1", _CREATURES),
        ("y", "i1", _CREATURES),
        ("health", "i1", _CREATURES),
        ("timer", "i4", _CREATURES),  # A cooldown, a reload, or a plant's age.
        ("chunks", "i8", CHUNKS * CHUNKS),  # In the order in which they were first entered.
        ("entered", "i8"),
        ("chunk_bits", "i8"),
        ("step", "i8"),
        ("hunger", "f8"),
        ("thirst", "f8"),
        ("fatigue", "f8"),
        ("recovery", "f8"),
        ("felt_health", "i8"),
    ]
)
Game = Any
"""A `GAME` record."""

_FULL_HEALTH = np.array([0, 3, 5, 3, 1, 1, 0, 0, 0, 0])


@kernel
def _word(game: Game) -> int:
    """MT19937 (Matsumoto and Nishimura, 1998)."""
    key = game["key"]
    if game["used"] == _WORDS:
        for i in range(_WORDS):
            joined = (np.int64(key[i]) & 0x80000000) | (
                np.int64(key[(i + 1) % _WORDS]) & 0x7FFFFFFF
            )
            key[i] = np.int64(key[(i + 397) % _WORDS]) ^ (joined >> 1) ^ (joined & 1) * 0x9908B0DF
        game["used"] = 0
    word = np.int64(key[game["used"]])
    game["used"] += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(word ^ (word >> 18))


@kernel
def uniform(game: Game) -> float:
    """As `RandomState.uniform()`."""
    high = _word(game) >> 5
    return (high * 2.0**26 + (_word(game) >> 6)) / 2.0**53


@kernel
def below(game: Game, count: int) -> int:
    """As `RandomState.randint(0, count)`."""
    mask = 0
    while mask < count - 1:
        mask = 2 * mask + 1
    while mask:
        drawn = _word(game) & mask
        if drawn < count:
            return drawn
    return 0


@kernel
def chunk_of(x: int, y: int) -> int:
    return x // CHUNK * CHUNKS + y // CHUNK


@kernel
def occupy(game: Game, x: int, y: int, who: int) -> None:
    game["occupant"][x, y] = who
    chunk = chunk_of(x, y)
    if not game["chunk_bits"] >> chunk & 1:
        game["chunk_bits"] |= 1 << chunk
        game["chunks"][game["entered"]] = chunk
        game["entered"] += 1


@kernel
def add(game: Game, kind: int, x: int, y: int) -> None:
    game["count"] += 1
    new = game["count"]
    game["kind"][new], game["x"][new], game["y"][new] = kind, x, y
    game["health"][new], game["timer"][new] = _FULL_HEALTH[kind], 0
    occupy(game, x, y, new)


@kernel
def remove(game: Game, who: int) -> None:
    game["kind"][who] = game["occupant"][game["x"][who], game["y"][who]] = 0


@kernel
def is_free(scene: Scene, game: Game, x: int, y: int) -> bool:
    return inside(x, y) and WALKABLE[scene["ground"][x, y]] and not game["occupant"][x, y]


@kernel
def sweep_up(scene: Scene, game: Game) -> None:
    """Close the gaps in the list of creatures, and put them in the scene."""
    scene["looks"].fill(0)
    scene["vigour"].fill(0)
    kept = 0
    for who in range(1, game["count"] + 1):
        kind, x, y = game["kind"][who], game["x"][who], game["y"][who]
        if kind:
            kept += 1
            game["kind"][kept], game["x"][kept], game["y"][kept] = kind, x, y
            game["health"][kept], game["timer"][kept] = game["health"][who], game["timer"][who]
            game["occupant"][x, y] = kept
            scene["looks"][x, y], scene["vigour"][x, y] = kind, game["health"][kept]
    game["count"] = kept
