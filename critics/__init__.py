"""Checks plans: in the problem's model, and in a copy of the real env."""

from llmguide.critics.plan_critic import PlanCritic
from llmguide.critics.replay import replay

__all__ = ["PlanCritic", "replay"]
