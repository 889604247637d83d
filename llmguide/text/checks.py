"""Whether a method goes with the task, the data and the planner that it is given."""

from __future__ import annotations

from collections.abc import Sequence

import gymnasium as gym

from llmguide import registry
from llmguide.core import InputError
from llmguide.text.episodes import Episode
from llmguide.text.methods.base import method_named
from llmguide.text.settings import Settings


def check_task(
    algo: str, settings: Settings, task: gym.Env, planned: bool, from_plans: bool
) -> None:
    """That a method, its settings, the task and any planner go together."""
    method = method_named(algo)[1]
    if method.compares and settings.rollouts % 2:
        raise InputError("Conversations are compared in pairs. Make rollouts an even number.")
    if from_plans and not planned:
        raise InputError('data="plans" needs a planner. Name one, such as "search".')
    if planned and not from_plans and not method.shapeable:
        raise InputError(
            f'A planner shapes the reward of ppo alone. For {algo}, pass data="plans" beside it.'
        )
    gamma = task.get_wrapper_attr("shaping_gamma") if is_shaped(task) else settings.gamma
    if method.needs_reward and gamma != settings.gamma:
        raise InputError(
            f"This env is shaped with gamma={gamma}, and the learner's is {settings.gamma}. Pass "
            "the same gamma to both."
        )
    if method.needs_reward and not getattr(task.unwrapped, "rewarded", True):
        others = (name for name in registry.TEXT_METHODS if method_named(name)[1].compares)
        raise InputError(
            f"{type(task.unwrapped).__name__} has no reward for {algo}. Use one of: "
            f"{', '.join(others)}."
        )


def is_shaped(env: gym.Env) -> bool:
    return env.has_wrapper_attr("shaping_gamma")


def check_without_env(algo: str, saved: bool, **given: object) -> None:
    for name in (name for name, value in given.items() if value is not None):
        raise InputError(f"{name} is for a task, and there is no env. Pass one, or leave it out.")
    if not (method_named(algo)[1].offline or saved):
        offline = ", ".join(n for n in registry.TEXT_METHODS if method_named(n)[1].offline)
        raise InputError(f"{algo} plays a task, so it needs an env. With none, use: {offline}.")


def check_rewards(algo: str, episodes: Sequence[Episode]) -> None:
    method = method_named(algo)[1]
    rewarded = any(turn.reward for episode in episodes for turn in episode.turns)
    if method.offline and method.needs_reward and episodes and not rewarded:
        raise InputError(
            f"{algo} learns from rewards, and the data has none but 0. Give each chat, or the "
            'assistant\'s messages in it, a number as "reward". Or use "bc", which needs none.'
        )
