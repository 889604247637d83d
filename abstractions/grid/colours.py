"""The names of colours, with those that a user has added to minigrid's."""

from __future__ import annotations

from minigrid.core.constants import COLOR_TO_IDX


def colour_name(code: int) -> str:
    """minigrid fills its own table for this once, before any colour can be added."""
    return next(name for name, its_code in COLOR_TO_IDX.items() if its_code == code)
