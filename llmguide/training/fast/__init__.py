"""PPO and A2C that train faster than SB3's and remain SB3 models."""

from llmguide.training.fast.devices import pick_device
from llmguide.training.fast.learners import FastA2C, FastLearner, FastPPO
from llmguide.training.fast.together import learn_together

__all__ = ["FastA2C", "FastLearner", "FastPPO", "learn_together", "pick_device"]
