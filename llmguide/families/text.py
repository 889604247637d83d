"""Tasks whose observations and actions are texts. They have learners of their own."""

from __future__ import annotations

from collections.abc import Mapping

import gymnasium as gym

from llmguide import registry
from llmguide.family import Family


class TextFamily(Family):
    name, title = "text", "text tasks"
    shapings = ()  # A text task is shaped through the abstraction that it names.
    learner_noun = "text learner"

    def claims(self, env: gym.Env) -> bool:
        spaces = (getattr(env, name, None) for name in ("action_space", "observation_space"))
        return all(isinstance(space, gym.spaces.Text) for space in spaces)

    def algorithms(self) -> Mapping[str, object]:
        return dict.fromkeys(registry.TEXT_METHODS, registry.TEXT_ALGORITHM)
