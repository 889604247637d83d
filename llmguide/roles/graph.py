"""Words for an env with a transition table."""

from __future__ import annotations

import gymnasium as gym

from llmguide.abstractions.graph.table_words import TableWording, words_for
from llmguide.abstractions.graph.tables import has_table


def table_words_of(env: gym.Env) -> TableWording | None:
    return words_for(env.unwrapped) if has_table(env) else None
