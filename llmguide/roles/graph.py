"""Words for an env with a transition table."""

from __future__ import annotations

import gymnasium as gym

from llmguide.abstractions.graph.table_words import TableWording, words_for
from llmguide.abstractions.graph.tables import has_table
from llmguide.wrappers import wrappers_of


def table_words_of(env: gym.Env) -> TableWording | None:
    """None too if a wrapper changes the observations or actions, which the table then lacks."""
    changers = gym.ObservationWrapper | gym.ActionWrapper
    changed = any(
        isinstance(each, changers)
        or (each.observation_space, each.action_space)
        != (each.env.observation_space, each.env.action_space)
        for each in wrappers_of(env)
    )
    return words_for(env.unwrapped) if has_table(env) and not changed else None
