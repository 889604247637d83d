"""Planners: search guided by a model, dialogues with a critic, and their controls."""

from llmguide.planners.factory import PlannerSpec, make_planner

__all__ = ["PlannerSpec", "make_planner"]
