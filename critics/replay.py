"""Checks a plan against the real simulator."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from llmguide.core import Rejection
from llmguide.family import family_of
from llmguide.step_values import action_number
from llmguide.success import SuccessTest, pays_off
from llmguide.wrappers import bare_actions


def replay(env: gym.Env, actions: Sequence[object]) -> float | Rejection:
    """Take `actions` in a copy of the unwrapped env, and return the reward that they earn.

    They pass only if the last of them ends the episode with a success. Otherwise the result is a
    `Rejection`, which says where they went wrong. Where the env's success is unknown, the ending
    must pay, or cost no more than the step before it.

    Args:
        env: The env, in the state that the actions start from. It is left as it is.
        actions: The env's own actions, as a problem's `refine` gives them for a plan.
    """
    bare: dict[Any, int] = (not family_of(env).plans_in_bare_actions and bare_actions(env)) or {}
    twin = copy.deepcopy(env.unwrapped)
    twin.render_mode = None
    rewards, test = [0.0], SuccessTest(twin)
    test.reset(None)
    for number, action in enumerate(actions, 1):
        obs, reward, terminated, truncated, info = twin.step(
            bare.get(action_number(action), action)
        )
        rewards.append(float(reward))
        known = test(obs, rewards[-1], terminated, truncated, info).success
        if terminated and (pays_off(rewards[-1], rewards[-2]) if known is None else known):
            if number == len(actions):
                return sum(rewards)
            reason = "the real env ends the episode before the plan ends"
        elif terminated or truncated:
            reason = "the real env " + ("fails the episode" if terminated else "runs out of time")
        else:
            continue
        return Rejection("replay", number, f"action {action}", reason, ())
    return Rejection("replay", len(actions) + 1, None, "the real env's episode goes on", ())
