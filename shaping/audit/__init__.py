"""Tells whether an abstraction and its shaping are right, before any training."""

from __future__ import annotations

from itertools import chain
from typing import Any

import gymnasium as gym

from llmguide.abstractions import RouteSpec
from llmguide.arguments import number, whole
from llmguide.core import InputError
from llmguide.planners.factory import PlannerSpec
from llmguide.shaping.audit.attempts import along_plan
from llmguide.shaping.audit.findings import Audit, gathered
from llmguide.shaping.audit.model_checks import model_faults
from llmguide.shaping.audit.play import Player
from llmguide.shaping.audit.reward_checks import reward_faults
from llmguide.shaping.wrapper import ShapedEnv, check_places, wrap

__all__ = ["Audit", "audit"]


def audit(
    env: gym.Env,
    planner: PlannerSpec = "search",
    gamma: float = 0.99,
    *,
    abstraction: RouteSpec = None,
    shaping: str = "dense",
    start_discount: float = 0.5,
    steps: int = 10_000,
    plans: int = 3,
    seed: int = 0,
) -> Audit:
    """Play `env` at random and along its plans, and report what is wrong.

    Args:
        env: One that is not shaped yet is wrapped with `planner`, `abstraction` and `shaping`. One
            that is, is taken as it stands, with all the wrappers around it.
        gamma: The learner's final discount, and `start_discount` its first.
        steps: Of random play.
        plans: How many episodes' plans to try in the real env.
    """
    if not isinstance(env, gym.Env):
        raise InputError(
            f"audit takes one gymnasium env, as from gym.make(id), not {env!r}. For a vector env, "
            "build one of its envs."
        )
    check_places(planner, gamma)
    gamma, start = number("gamma", gamma, 0.01, 1), number("start_discount", start_discount, 0, 1)
    steps, plans = whole("steps", steps, 1, 10**7), whole("plans", plans, 0, 1000)
    seed, shaped = whole("seed", seed, 0, 2**32 - 1), _shaped_layer(env)
    if shaped is None:
        options: Any = {"abstraction": abstraction, "shaping": shaping, "max_unplanned": 1.0}
        env = shaped = wrap(env, planner, gamma, **options)
    elif abstraction is not None:
        raise InputError("This env is shaped already, so leave out abstraction.")
    if not hasattr(shaped, "abstraction"):
        raise InputError(
            "With no planner there is no shaping to audit. Name one, such as 'search'."
        )
    player = Player(env, shaped, seed)
    traces = player.at_random(steps)
    attempts = [along_plan(player, seed + each) for each in range(plans)]
    traces += [trace for attempt in attempts for trace in (attempt.trace, *attempt.mishaps)]
    faults = chain(
        model_faults(traces, attempts, shaped.abstraction),
        reward_faults(traces, gamma, min(start, gamma, 0.999)),
    )
    carried_out = sum(attempt.trace.success for attempt in attempts)
    return Audit(gathered(faults), sum(len(each.steps) for each in traces), plans, carried_out)


def _shaped_layer(env: Any) -> ShapedEnv | None:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, ShapedEnv) and hasattr(env, "abstraction"):
            return env
        env = env.env
    return None
