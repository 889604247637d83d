"""Checks a plan against the real simulator."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import gymnasium as gym

from llmguide.core import Rejection
from llmguide.family import family_of


def replay(env: gym.Env, actions: Sequence[object]) -> float | Rejection:
    """Take `actions` in a copy of the unwrapped env, and return the reward that they earn.

    They pass only if the last of them ends the episode with a success. Otherwise the result is a
    `Rejection`, which says where they went wrong.

    Args:
        env: The env, in the state that the actions start from. It is left as it is.
        actions: The env's own actions, as a problem's `refine` gives them for a plan.
    """
    twin = copy.deepcopy(env.unwrapped)
    twin.render_mode = None
    rewards = [0.0]
    for number, action in enumerate(actions, 1):
        _, reward, terminated, truncated, info = twin.step(action)
        rewards.append(float(reward))
        if terminated and family_of(env).succeeded(terminated, rewards[-1], rewards[-2], info):
            if number == len(actions):
                return sum(rewards)
            reason = "the real env ends the episode before the plan ends"
        elif terminated or truncated:
            reason = "the real env " + ("fails the episode" if terminated else "runs out of time")
        else:
            continue
        return Rejection("replay", number, f"action {action}", reason, ())
    return Rejection("replay", len(actions) + 1, None, "the real env's episode goes on", ())
