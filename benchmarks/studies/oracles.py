"""Exact answers that stand in a model's place. Each reads only the text that the model would."""

from __future__ import annotations

import re

from llmguide.abstractions.crafter.tech import TechTree

_STEPS = TechTree().steps.values()


def crafter_goals(caption: str) -> list[str]:
    """The achievements that what is in view and in the inventory allows, quantities aside."""
    seen, held = ({*part.split(", ")} for part in re.findall(r": ([^.]+)\.", caption))
    seen |= {"", "grass"} | ({"plant"} if "ripe plant" in seen else set())
    return [
        step.phrase
        for step in _STEPS
        if {step.target, *step.needs} <= seen
        and {item.replace("_", " ") for item in (*step.tools, *step.uses)} <= held
    ]


def doorkey_goals(caption: str) -> list[str]:
    if "an open" in caption or "the goal" in caption:
        return ["reach the goal"]
    return ["open the yellow door" if "have: a yellow key" in caption else "pick up the yellow key"]


def doorkey_verdict(story: str) -> bool:
    return "open the yellow door" in story
