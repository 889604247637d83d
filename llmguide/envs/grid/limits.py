"""The levels that the compiled env's records can hold. Any other is stepped in Python."""

from __future__ import annotations

import copy

from minigrid.core.constants import COLOR_NAMES
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.abstractions.grid.world import COLOURS, MAX_OBJECTS
from llmguide.core import InputError

MAX_VIEW = 61
MAX_STEPS = 2**31 - 1
_SPARE_OBJECTS = 15
"""A maze's doors are drawn anew each time, so a later level can have more than the first."""


def why_not_held(level: MiniGridEnv, insisted: bool) -> str:
    """It resets a copy of `level`, to see what its arguments make. Empty if that is held."""
    if level.agent_view_size > MAX_VIEW:
        return f"its view is over {MAX_VIEW} cells wide"
    if {*COLOR_NAMES} != {*COLOURS}:
        return "it can draw colours that are not minigrid's own"
    try:
        reader = GridAbstraction(level := copy.copy(level))
        level.reset(seed=0)
        if level.max_steps > MAX_STEPS:
            return f"its episodes can have over {MAX_STEPS:,} steps"
        objects = int(reader.ground().initial.world["objects"])
    except InputError as error:
        return str(error).partition(". ")[0]
    things = filter(None, level.grid.grid)
    if any(not type(thing).__module__.startswith("minigrid.") for thing in things):
        return "it has objects that are not minigrid's own"
    near_limit = objects > MAX_OBJECTS - _SPARE_OBJECTS and not insisted
    return "its levels may have too many objects" if near_limit else ""
