"""The code that collects rollouts and makes updates for `llmguide.PPO` and `llmguide.A2C`."""

from llmguide.training.fast.devices import pick_device
from llmguide.training.fast.together import learn_together

__all__ = ["learn_together", "pick_device"]
