"""Multi-turn tasks in which a language model is the agent, and learners for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llmguide import registry

if TYPE_CHECKING:
    from llmguide.text.data import read_data, write_data
    from llmguide.text.episodes import History
    from llmguide.text.game import PreferenceGame
    from llmguide.text.generation import generate
    from llmguide.text.learner import Learner
    from llmguide.text.loading import load

__all__ = ["History", "Learner", "PreferenceGame", "generate", "load", "read_data", "write_data"]

_HOMES = {
    "History": "episodes",
    "Learner": "learner",
    "PreferenceGame": "game",
    "generate": "generation",
    "load": "loading",
    "read_data": "data",
    "write_data": "data",
}


def __getattr__(name: str) -> object:
    return registry.public_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return list(__all__)
