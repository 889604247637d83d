"""The settings of tabular Q-learning, with the defaults that `train` gives them."""

from __future__ import annotations

from pydantic import Field

from llmguide.arguments import Number, Whole
from llmguide.options import Options


class QSettings(Options):
    learning_rate: Number = Field(
        0.1, ge=0, le=1, description="How far an update moves a value towards its target."
    )
    epsilon: Number = Field(0.05, ge=0, le=1, description="The final chance of a random action.")
    initial_epsilon: Number = Field(
        0.3, ge=0, le=1, description="The first chance of a random action."
    )
    exploration_steps: Whole = Field(
        50_000, ge=1, le=10**15, description="The steps over which that chance falls."
    )
    initial_q: Number = Field(
        0.0, ge=-1e12, le=1e12, description="The value of an action that has not been tried."
    )
    replay: Whole = Field(
        32,
        ge=0,
        le=10_000,
        description="How many of the last 100,000 transitions are learnt again after each step.",
    )
