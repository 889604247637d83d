"""Small questions about a scene, which the game and the potential both ask."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter.scene import SIDE, SWORD_DAMAGE, SWORDS, TOOL, USES, Scene
from llmguide.abstractions.jit import kernel


@kernel
def inside(x: int, y: int) -> bool:
    return 0 <= x < SIDE and 0 <= y < SIDE


@kernel
def beside(ground: np.ndarray, x: int, y: int, material: int) -> bool:
    """Whether `material` is within one cell. On the first row or column, Crafter finds nothing."""
    if x == 0 or y == 0:
        return False
    for i in range(x - 1, min(x + 2, SIDE)):
        for j in range(y - 1, min(y + 2, SIDE)):
            if ground[i, j] == material:
                return True
    return False


@kernel
def affords(scene: Scene, step: int) -> bool:
    """Whether the inventory holds the tool and the materials for an achievement's step."""
    for item in range(USES.shape[1]):
        if scene["inventory"][item] < USES[step, item]:
            return False
    return TOOL[step] < 0 or scene["inventory"][TOOL[step]] > 0


@kernel
def damage(scene: Scene) -> int:
    best = 1
    for sword in range(len(SWORDS)):
        if scene["inventory"][SWORDS[sword]]:
            best = SWORD_DAMAGE[sword]
    return best
