"""A language model's checked plan as reward shaping for PPO and A2C."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from llmguide.core import InputError, LLMGuideError, ModelError, NoPlanError

if TYPE_CHECKING:
    from llmguide.display.animation import record
    from llmguide.envs.factory import make, make_vec
    from llmguide.envs.slip import Slip
    from llmguide.planners import make_planner
    from llmguide.shaping import wrap
    from llmguide.shaping.audit import audit
    from llmguide.studies.report import report
    from llmguide.studies.runner import study
    from llmguide.training.discount import RisingDiscount
    from llmguide.training.drop_in import A2C, PPO
    from llmguide.training.trainer import train, train_seeds

__all__ = [
    "A2C",
    "PPO",
    "InputError",
    "LLMGuideError",
    "ModelError",
    "NoPlanError",
    "RisingDiscount",
    "Slip",
    "audit",
    "make",
    "make_planner",
    "make_vec",
    "record",
    "report",
    "study",
    "train",
    "train_seeds",
    "wrap",
]

# Loaded on first use, as torch and numba take seconds to import.
_HOMES = {
    "A2C": "training.drop_in",
    "PPO": "training.drop_in",
    "RisingDiscount": "training.discount",
    "Slip": "envs.slip",
    "audit": "shaping.audit",
    "make": "envs.factory",
    "make_planner": "planners",
    "make_vec": "envs.factory",
    "record": "display.animation",
    "report": "studies.report",
    "study": "studies.runner",
    "train": "training.trainer",
    "train_seeds": "training.trainer",
    "wrap": "shaping",
}

for _world in ("Household", "Mario", "Minecraft"):
    _entry = f"llmguide.envs.worlds.{_world.lower()}:{_world}"
    gymnasium.register(f"llmguide/{_world}-v0", _entry, max_episode_steps=2000)
gymnasium.register("llmguide/PDDL-v0", "llmguide.envs.pddl_env:PddlEnv", max_episode_steps=200)
for _name, _observation in (("Crafter", "pixels"), ("CrafterSymbolic", "symbolic")):
    _entry = "llmguide.envs.crafter.env:CrafterEnv"
    gymnasium.register(f"llmguide/{_name}-v0", _entry, kwargs={"observation": _observation})
for _name, _entry in {
    "Maze": "maze:Maze",
    "MazePartial": "maze:Maze",
    "TextNav": "house:TextNav",
    "TextNavPartial": "house:TextNav",
    "Wordle": "guessing:Wordle",
    "Chess": "chess_games:Chess",
    "Endgames": "chess_games:Endgames",
    "TwentyQuestions": "guessing:TwentyQuestions",
    "GuessMyCity": "guessing:GuessMyCity",
    "CarDealer": "dealer:CarDealer",
    "EducationDialogue": "lesson:EducationDialogue",
}.items():
    _options = {"partial": True} if _name.endswith("Partial") else {}
    gymnasium.register(f"llmguide/{_name}-v0", f"llmguide.text.tasks.{_entry}", kwargs=_options)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("llmguide")
    if name not in _HOMES:
        raise AttributeError(f"module 'llmguide' has no attribute {name!r}")
    return getattr(import_module(f"llmguide.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
