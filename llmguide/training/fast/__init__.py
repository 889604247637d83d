"""PPO and A2C that train faster than SB3's and remain SB3 models."""

from llmguide.training.fast.learners import FastA2C, FastPPO

__all__ = ["FastA2C", "FastPPO"]
