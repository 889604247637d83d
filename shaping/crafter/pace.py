"""How fast the agent has lately been closing on its sub-goals.

Nearness to a target ten actions away changes by a hundredth of a step with each move, which a
learner cannot tell from noise. The pace gives every move the same weight, and stays bounded
because it forgets.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import Scene
from llmguide.abstractions.jit import kernel
from llmguide.shaping.crafter.needs import FLEE, SHELTER
from llmguide.shaping.crafter.survey import AWAY, FAR, X, Y

_RATE = 0.2


@kernel
def keep_pace(
    scene: Scene, progress: Scene, cells: np.ndarray, ways: np.ndarray, chosen: int
) -> None:
    """Average in the last step's gain, from −1 to 1, on the sub-goal that is still noted."""
    if not scene["sleeping"]:
        progress["gain"] = _gain(scene, progress, cells, ways, chosen)
    elif not progress["asleep"]:  # A sleep is judged once, as it cannot be broken off.
        progress["gain"] = 1 if progress["subgoal"] == c.WAKE_UP else -1
    progress["pace"] += _RATE * (progress["gain"] - progress["pace"])
    progress["asleep"] = scene["sleeping"]
    progress["times"] = scene["achievements"][chosen] if 0 <= chosen < FLEE else 0


@kernel
def _gain(scene: Scene, progress: Scene, cells: np.ndarray, ways: np.ndarray, chosen: int) -> int:
    last = progress["subgoal"]
    if 0 <= last < FLEE and scene["achievements"][last] > progress["times"]:
        return 1
    if last == SHELTER and chosen == c.WAKE_UP:
        return 1
    if progress["set_back"]:  # Or else to waste a stone and dig it up again would keep the pace up.
        return -1
    if not progress["led"]:
        return 0
    away = FAR if progress["searching"] else ways[last, AWAY]
    for row in range(len(cells) if progress["searching"] else 0):
        if cells[row, X] == progress["x"] and cells[row, Y] == progress["y"]:
            away = cells[row, AWAY]
            break
    return 0 if away == FAR else min(max(progress["away"] - away, -1), 1)
