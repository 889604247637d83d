"""`wrap`, for one env or a vector env."""

from __future__ import annotations

from typing import Unpack, overload

import gymnasium as gym
from gymnasium.vector import VectorEnv

from llmguide.env_options import GAMMA, ShapingKeywords, ShapingOptions
from llmguide.models import DEFAULT_MODEL
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec
from llmguide.shaping.vector.wrapper import ShapedVectorEnv
from llmguide.shaping.wrapper import ShapedEnv


@overload
def wrap(
    env: gym.Env, planner: PlannerSpec = ..., gamma: float = ..., **options: Unpack[ShapingKeywords]
) -> ShapedEnv: ...


@overload
def wrap(
    env: VectorEnv,
    planner: PlannerSpec = ...,
    gamma: float = ...,
    **options: Unpack[ShapingKeywords],
) -> ShapedVectorEnv: ...


@takes(ShapingOptions)
def wrap(
    env: gym.Env | VectorEnv,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = GAMMA,
    **options: Unpack[ShapingKeywords],
) -> ShapedEnv | ShapedVectorEnv:
    """`env`, with a plan made at each reset and γΦ(s′) − Φ(s) added to each reward.

    Args:
        env: A gymnasium env, or a gymnasium vector env.
        planner: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, `search`, `uniform`,
            an object from `make_planner`, or None for no shaping.
        gamma: The learner's final discount.
        **options: The shaping options in the manual, which `help()` lists too.
    """
    if isinstance(env, VectorEnv):
        return ShapedVectorEnv(env, planner, gamma, **options)
    return ShapedEnv(env, planner, gamma, **options)
