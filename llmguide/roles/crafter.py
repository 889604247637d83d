"""Captions for Crafter: what is in view and in the inventory, and the achievements' actions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.tech import VITALS

_UNREMARKABLE = ("outside", "grass", "path", "sand", "none", "arrow")
_VERBS = ("collect", "eat", "defeat", "place", "make")
_NOUNS = ("wood", "stone", "coal", "iron", "drink", "cow", "zombie", "plant", "table", "furnace")
GOALS = tuple(
    dict.fromkeys(
        [name.replace("_", " ") for name in c.ACHIEVEMENTS]
        + [f"{verb} {noun}" for verb in _VERBS for noun in _NOUNS]
    )
)
"""The 22 achievements, among pairs of a verb and a noun that are mostly nonsense."""


class CrafterWords:
    def __init__(self, env: Any) -> None:
        self._env = env

    def caption(self, obs: Any, info: Mapping[str, Any]) -> str:
        scene = self._env.scenes[0]
        x, y = int(scene["x"]), int(scene["y"])
        view = np.s_[
            max(x - c.VIEW_X, 0) : x + c.VIEW_X + 1, max(y - c.VIEW_Y, 0) : y + c.VIEW_Y + 1
        ]
        seen = [
            names[code]
            for names, field in ((c.MATERIALS, "ground"), (c.LOOKS, "looks"))
            for code in sorted(set(scene[field][view].tobytes()))
            if names[code] not in _UNREMARKABLE
        ]
        held = [item for item, count in info["inventory"].items() if count and item not in VITALS]
        seen_text, held_text = (", ".join(each) or "nothing" for each in (seen, held))
        return f"You see: {seen_text}. You have: {held_text.replace('_', ' ')}."

    def event(self, before: Any, action: Any, after: Any) -> list[str]:
        was, now = before.info["achievements"], after.info["achievements"]
        return [] if was == now else [n.replace("_", " ") for n in now if now[n] > was[n]]

    def goals(self, caption: str) -> tuple[str, ...]:
        return GOALS
