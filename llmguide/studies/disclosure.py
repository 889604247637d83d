"""Names what a run's guidance reads that its agent does not see."""

from __future__ import annotations

from llmguide.abstractions import route_for
from llmguide.abstractions.crafter.reader import CrafterRoute
from llmguide.envs.registry import create
from llmguide.training.run import Run

_POTENTIAL_READS = ["whole grid", "step count", "mission progress", "visited sub-goals"]
_BONUS_READS = ["the plan's views and actions"]
_CRAFTER_MAPS = ("the part of the map seen so far", "the whole map")


def hidden_state(env_id: str, run: Run) -> list[str]:
    venv, shaping = run.model.get_env(), run.settings["shaping"]
    if abstraction := getattr(venv, "abstraction", None):
        if shaping == "dense" and abstraction.scale.distance:
            return [*abstraction.hidden_state, "whatever its distance function reads"]
        return list(abstraction.hidden_state)
    if hasattr(venv, "layout"):
        return _BONUS_READS if shaping == "medic" else _POTENTIAL_READS
    if isinstance(route_for(create(env_id), run.settings["abstraction"]), CrafterRoute):
        return [_CRAFTER_MAPS[shaping == "map"], "achievements", "creatures' wounds"]
    return ["whatever its abstraction reads"]
