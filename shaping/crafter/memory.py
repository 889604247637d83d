"""The map as the agent last saw it, and where on it the agent is heading."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE, VIEW_X, VIEW_Y, Scene
from llmguide.abstractions.jit import kernel

CREATURE = len(c.MATERIALS) - 1
"""A kind of thing is a material, or this plus a look."""

ROCK, MEADOW, SHORE = range(3)
TERRAIN = np.full(CREATURE + len(c.LOOKS), ROCK)
"""By kind of thing, the terrain in which it is found."""
TERRAIN[[c.GRASS, c.WOODS, CREATURE + c.COW, CREATURE + c.ZOMBIE]] = MEADOW
TERRAIN[[c.WATER, c.SAND]] = SHORE

PROGRESS = np.dtype(
    [
        ("ground", "u1", (SIDE, SIDE)),  # As last seen, and 0 where it has not been.
        ("looks", "u1", (SIDE, SIDE)),
        ("vigour", "u1", (SIDE, SIDE)),
        ("terrains", "u8", (3, SIDE)),  # By terrain and x, a bit for each y at which it was seen.
        ("tally", "i8", len(TERRAIN)),  # How many of each kind are remembered.
        ("whole", "i8"),  # The steps to do at the start, or 0 until then.
        ("left", "i8"),  # The steps to do now.
        ("set_back", "i8"),  # Whether the last action added to them.
        ("subgoal", "i8"),
        ("times", "i8"),  # How often the sub-goal's achievement has been earned.
        ("searching", "i8"),  # Whether its target is still to be found.
        ("led", "i8"),  # Whether there is a way, to the target or else to a lookout.
        ("away", "i8"),  # The way's length, and its end.
        ("x", "i8"),
        ("y", "i8"),
        ("dx", "i8"),  # That end, from the agent.
        ("dy", "i8"),
        ("actions", "i8"),  # A bit for each action that the scripted walker may take.
        ("asleep", "i8"),
        ("gain", "i8"),
        ("pace", "f8"),
    ],
    align=True,
)


@kernel
def look_around(scene: Scene, progress: Scene, everywhere: bool) -> None:
    """Zombies and arrows are forgotten as they leave the view. All else stays where it was seen."""
    ground, looks, tally = progress["ground"], progress["looks"], progress["tally"]
    wide, high = (SIDE, SIDE) if everywhere else (VIEW_X, VIEW_Y)
    for x in range(max(scene["x"] - wide - 1, 0), min(scene["x"] + wide + 2, SIDE)):
        for y in range(max(scene["y"] - high - 1, 0), min(scene["y"] + high + 2, SIDE)):
            look = looks[x, y]
            if abs(x - scene["x"]) <= wide and abs(y - scene["y"]) <= high:
                material, look = scene["ground"][x, y], scene["looks"][x, y]
                progress["vigour"][x, y] = scene["vigour"][x, y]
                if not ground[x, y]:
                    progress["terrains"][TERRAIN[material], x] |= np.uint64(1) << np.uint64(y)
                if material != ground[x, y]:
                    tally[ground[x, y]] -= 1
                    tally[material] += 1
                    ground[x, y] = material
            elif look == c.ZOMBIE or look >= c.ARROW:
                look = 0
            if look != looks[x, y]:
                tally[CREATURE + looks[x, y]] -= looks[x, y] > 0
                tally[CREATURE + look] += look > 0
                looks[x, y] = look
