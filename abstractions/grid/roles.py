"""The part that an object plays in a level, by which a plan carries over to another."""

from __future__ import annotations

from llmguide.abstractions.grid.names import ObjectNames
from llmguide.abstractions.grid.situation import Situation
from llmguide.abstractions.grid.world import KEY, members


def roles(start: Situation, names: ObjectNames) -> dict[int, list[str]]:
    """The roles of each named object or set, the most telling first."""
    found: dict[int, list[str]] = {mask: [] for mask in names.of}
    for index, clause in enumerate(start.clauses):
        for part, mask in (("target", clause.targets), ("place", clause.others)):
            if mask:
                found[mask].append(f"{part} of clause {index}")
    lock_colours = {names.colours[door] for door in members(start.locked)}
    for thing, (kind, colour) in enumerate(zip(names.kinds, names.colours, strict=True)):
        if any(switch.mask == 1 << thing for switch in start.mechanics.switches):
            found[1 << thing].append("switch")
        elif start.locked >> thing & 1:
            found[1 << thing].append("locked door")
        elif kind == KEY and colour in lock_colours:
            found[1 << thing].append("key of a locked door")
        elif thing in start.boxes.values():
            found[1 << thing].append("box with something in it")
        else:
            found[1 << thing].append("door" if names.nouns[thing] == "door" else "other object")
    found[0] = ["nothing"]
    return found
