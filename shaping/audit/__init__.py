"""Tells whether an abstraction and its shaping are right, before any training."""

from __future__ import annotations

import warnings
from itertools import chain

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import MAX_SEED, number, whole
from llmguide.core import InputError, Learning, RouteSpec, SuccessSpec
from llmguide.env_options import GAMMA, ShapingOptions
from llmguide.planners.factory import PlannerSpec
from llmguide.shaping.audit.findings import Audit, gathered
from llmguide.shaping.audit.model_checks import Attempt, ModelChecks, plan_faults
from llmguide.shaping.audit.play import Player
from llmguide.shaping.audit.reward_checks import reward_faults
from llmguide.shaping.wrap import wrap
from llmguide.shaping.wrapper import ShapedEnv, check_places

__all__ = ["Audit", "audit"]


def audit(
    env: gym.Env,
    planner: PlannerSpec = "search",
    gamma: float = GAMMA,
    *,
    abstraction: RouteSpec = None,
    shaping: str = "dense",
    success: SuccessSpec = None,
    start_discount: float = 0.5,
    steps: int = 10_000,
    plans: int = 3,
    seed: int = 0,
) -> Audit:
    """Play `env` at random and along its plans, and report what is wrong.

    Args:
        env: One that is not shaped yet is wrapped with `planner`, `abstraction` and `shaping`. One
            that is, is taken as it stands, with all the wrappers around it.
        planner: As in `wrap`.
        gamma: The learner's final discount.
        abstraction: As in `wrap`.
        shaping: As in `wrap`.
        success: As in `wrap`.
        start_discount: The learner's first discount, at which the shaping must not pay for dying.
        steps: How many steps of random play.
        plans: How many episodes' plans to try in the real env.
        seed: Of the first episode, and of the random actions.
    """
    if not isinstance(env, gym.Env):
        raise InputError(
            f"audit takes one gymnasium env, as from gym.make(id), not {env!r}. For a vector env, "
            "build one of its envs."
        )
    check_places(planner, gamma)
    gamma = ShapingOptions.of({"gamma": gamma}).gamma
    start = number("start_discount", start_discount, 0, 1)
    steps, plans = whole("steps", steps, 1, 10**7), whole("plans", plans, 0, 1000)
    seed, shaped = whole("seed", seed, 0, MAX_SEED), _shaped_layer(env)
    if shaped is None:
        env = shaped = wrap(
            env,
            planner,
            gamma,
            abstraction=abstraction,
            shaping=shaping,
            success=success,
            max_unplanned=1.0,
        )
    elif abstraction is not None or success is not None:
        raise InputError("This env is shaped already, so leave out abstraction and success.")
    if not hasattr(shaped, "abstraction"):
        raise InputError(
            "With no planner there is no shaping to audit. Name one, such as 'search'."
        )
    checks: ModelChecks = registry.load(
        registry.AUDITS.get(shaped.abstraction.family, ModelChecks)
    )()
    if isinstance(shaped.abstraction, Learning):
        plans = 0  # They name no actions, and training itself is what tries them.
    player = Player(env, shaped, seed, checks.state)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The potential is flat")  # It is a finding here.
        traces = player.at_random(steps)
        attempts = [_attempt(checks, player, seed + each) for each in range(plans)]
    traces += [trace for attempt in attempts for trace in (attempt.trace, *attempt.mishaps)]
    faults = chain(
        plan_faults(traces, attempts),
        checks.faults(traces, shaped.abstraction),
        reward_faults(traces, gamma, min(start, gamma, 0.999)),
    )
    carried_out = sum(attempt.trace.success for attempt in attempts)
    return Audit(gathered(faults), sum(len(each.steps) for each in traces), plans, carried_out)


def _attempt(checks: ModelChecks, player: Player, seed: int) -> Attempt:
    start = player.play(seed, [])
    return checks.attempt(player, seed, start.problem, start.plan) if start.plan else Attempt(start)


def _shaped_layer(env: gym.Env) -> ShapedEnv | None:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, ShapedEnv) and hasattr(env, "abstraction"):
            return env
        env = env.env
    return None
