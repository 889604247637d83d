"""Multi-turn tasks in which a language model is the agent, and learners for them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmguide.text.data import read_data, write_data
    from llmguide.text.episodes import History
    from llmguide.text.game import PreferenceGame
    from llmguide.text.generation import generate
    from llmguide.text.learner import Learner

__all__ = ["History", "Learner", "PreferenceGame", "generate", "read_data", "write_data"]

_HOMES = {
    "History": "episodes",
    "Learner": "learner",
    "PreferenceGame": "game",
    "generate": "generation",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'llmguide.text' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'data')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
