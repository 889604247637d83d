"""What the agent needs in order to stay alive, and the errand that sees to each need."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.perils import GRAVE, perils_in_view

FLEE, SHELTER = len(c.ACHIEVEMENTS), len(c.ACHIEVEMENTS) + 1
"""The two sub-goals that are no achievement's step."""
SUBGOALS = SHELTER + 1
DRINK = c.ACHIEVEMENTS.index("collect_drink")
_FIGHT, _FLIGHT = 3.5, 3.0


@kernel
def needs_of(scene: Scene) -> tuple[np.ndarray, np.ndarray, int]:
    """By errand, its need in steps of the plan. Then what `perils_in_view` gives."""
    needs, (perils, zombie) = np.zeros(SUBGOALS), perils_in_view(scene)
    thirst, hunger = _lack(scene, c.DRINK), _lack(scene, c.FOOD)
    fatigue, wounds, dark = _lack(scene, c.ENERGY), _lack(scene, c.HEALTH), 1 - scene["daylight"]
    needs[DRINK] = 0.7 * thirst + 1.7 * thirst**3
    needs[c.EAT_COW] = 0.7 * hunger + 2.8 * hunger**3
    needs[c.WAKE_UP] = 2 * fatigue**3 + wounds**2 + dark * (0.3 * fatigue + 3.5 * wounds)
    if zombie == 1:
        needs[c.DEFEAT_ZOMBIE] = _FIGHT
    elif perils[scene["x"], scene["y"]] >= GRAVE:
        needs[FLEE] = _FLIGHT
    return needs, perils, zombie


@kernel
def _lack(scene: Scene, vital: int) -> float:
    return 1 - scene["inventory"][vital] / c.CAPS[vital]
