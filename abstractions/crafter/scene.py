"""A moment of a Crafter game as arrays, and the package's rules as tables, for kernels to read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from llmguide.abstractions.crafter.tech import TechTree, recipes

_DATA, TREE = recipes(), TechTree()

SIDE = 64
VIEW_X, VIEW_Y = 4, 3
"""How far the agent sees to each side, and up and down."""

MATERIALS = ("outside", *_DATA.materials)
LOOKS = ("none", "cow", "zombie", "skeleton", "plant", "ripe plant", *["arrow"] * 4)
ITEMS, ACHIEVEMENTS, ACTIONS = tuple(_DATA.items), tuple(_DATA.achievements), tuple(_DATA.actions)

WATER, GRASS, STONE, PATH, SAND, WOODS, LAVA, COAL, IRON, DIAMOND, TABLE, FURNACE = map(
    MATERIALS.index,
    "water grass stone path sand tree lava coal iron diamond table furnace".split(),  # noqa: SIM905
)
COW, ZOMBIE, SKELETON, PLANT, RIPE, ARROW = range(1, 7)
"""An arrow's look is `ARROW` plus its direction."""

HEALTH, FOOD, DRINK, ENERGY = map(ITEMS.index, ("health", "food", "drink", "energy"))
LEFT, DO, SLEEP = map(ACTIONS.index, ("move_left", "do", "sleep"))
DX, DY = np.array([-1, 1, 0, 0]), np.array([0, 0, -1, 1])
"""By direction, in the order of the four moves."""

SCENE = np.dtype(
    [
        ("ground", "u1", (SIDE, SIDE)),
        ("looks", "u1", (SIDE, SIDE)),
        ("vigour", "u1", (SIDE, SIDE)),  # The health of the creature in a cell.
        ("inventory", "i8", len(ITEMS)),
        ("achievements", "i8", len(ACHIEVEMENTS)),
        ("x", "i8"),
        ("y", "i8"),
        ("facing", "i8"),
        ("sleeping", "i8"),
        ("daylight", "f8"),
    ]
)
Scene = Any
"""A `SCENE` record."""


def _counts(names: tuple[str, ...], given: Mapping[str, int] | Iterable[str]) -> list[int]:
    counts = given if isinstance(given, Mapping) else dict.fromkeys(given, 1)
    return [counts.get(name, 0) for name in names]


def _code(names: tuple[str, ...], name: str) -> int:
    return names.index(name) if name in names else -1


CAPS = np.array([item["max"] for item in _DATA.items.values()])
INITIAL = np.array([item["initial"] for item in _DATA.items.values()])
WALKABLE = np.array(_counts(MATERIALS, _DATA.walkable), bool)
SWORDS = np.array([ITEMS.index(f"{kind}_sword") for kind in ("wood", "stone", "iron")])
SWORD_DAMAGE = np.array([2, 3, 5])

# By achievement. -1 stands for none.
_STEPS = list(TREE.steps.values())
USES = np.array([_counts(ITEMS, step.uses) for step in _STEPS])
TOOL = np.array([_code(ITEMS, "".join(step.tools)) for step in _STEPS])
NEARBY = np.array([_counts(MATERIALS, step.needs) for step in _STEPS], bool)
ACTION = np.array(
    [_code(ACTIONS, name) if name in ACTIONS else DO for name in ACHIEVEMENTS], np.int64
)
GIVES = np.array([_code(ITEMS, name.partition("_")[2]) for name in ACHIEVEMENTS])
GIVES[[not name.startswith(("collect_", "make_")) for name in ACHIEVEMENTS]] = -1
PLACES = np.array([_code(MATERIALS, name.removeprefix("place_")) for name in ACHIEVEMENTS])
WHERE = np.array(
    [
        _counts(MATERIALS, _DATA.place.get(name.removeprefix("place_"), {}).get("where", ()))
        for name in ACHIEVEMENTS
    ],
    bool,
)
EAT_COW, EAT_PLANT, WAKE_UP, PLACE_PLANT, DEFEAT_ZOMBIE, DEFEAT_SKELETON = map(
    ACHIEVEMENTS.index,
    ("eat_cow", "eat_plant", "wake_up", "place_plant", "defeat_zombie", "defeat_skeleton"),
)
ACTION[WAKE_UP] = SLEEP

# By action, and by material.
EARNS = np.array([_code(ACHIEVEMENTS, name) for name in ACTIONS])
_RULES = [_DATA.collect.get(name, {}) for name in MATERIALS]
COLLECTS = np.array(
    [_code(ACHIEVEMENTS, "collect_" + "".join(rule.get("receive", ()))) for rule in _RULES]
)
LEAVES = np.array([_code(MATERIALS, rule.get("leaves", "")) for rule in _RULES])
CHANCE = np.array([rule.get("probability", 1.0) for rule in _RULES])

_DIRECTIONS = {step: n for n, step in enumerate(zip(DX.tolist(), DY.tolist(), strict=True))}
_TEXTURES = ("", "cow", "zombie", "skeleton", "plant", "plant-ripe")
TEXTURES = (*_TEXTURES, *(f"arrow-{way}" for way in ("left", "right", "up", "down")))
_LOOK_OF = {name: look for look, name in enumerate(TEXTURES)}


def read_scene(game: Any, scenes: np.ndarray) -> None:
    """Fill an array of one `SCENE` from a live `crafter.Env`."""
    world, player = game._world, game._player
    looks, vigour = np.zeros((2, SIDE, SIDE), np.uint8)
    for thing in world.objects[1:]:
        x, y = thing.pos.tolist()
        looks[x, y], vigour[x, y] = _LOOK_OF[thing.texture], thing.inventory["health"]
    scenes[0] = (
        *(world._mat_map, looks, vigour),
        *(list(player.inventory.values()), list(player.achievements.values())),
        *(*player.pos.tolist(), _DIRECTIONS[tuple(player.facing)], player.sleeping),
        world.daylight,
    )
