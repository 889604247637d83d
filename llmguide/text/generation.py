"""Makes offline data, by a task's own behaviour policy or from checked plans."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from llmguide.abstractions import abstraction_of
from llmguide.abstractions.episodes import fresh_seeds
from llmguide.arguments import whole
from llmguide.core import EnvSource, InputError, Refinable, SuccessSpec
from llmguide.planners.factory import PlannerSpec, as_planner
from llmguide.planners.guide import Guide
from llmguide.text.episodes import Episode, LiveEpisode, Policy, finish, success_test, text_env


class Generated(list[Episode]):
    """Episodes that a learner made for itself, and so from training's seeds alone."""


def generate(
    env: EnvSource,
    episodes: int | None = None,
    *,
    seed: int = 0,
    planner: PlannerSpec = None,
    success: SuccessSpec = None,
) -> list[Episode]:
    """Play episodes of a text task, as offline data to learn from. None has an evaluation's seed.

    Args:
        env: An id, or a function that builds a text task.
        episodes: How many to play. Left out, it is the task's own `data_episodes`, or else 1,000.
        seed: The same seed always gives the same data.
        planner: Follow its checked plans, in a task with an abstraction. Left out, follow the
            task's `behaviour(rng)`, or else draw from `info["actions"]`.
        success: As in `wrap`. Left out, each episode's success is the task's own, or else None.
    """
    built = as_planner(planner)
    return list(generated(env, episodes, seed, None if built is None else Guide(built), success))


def generated(
    env: EnvSource,
    count: int | None,
    seed: int,
    guide: Guide | None,
    success: SuccessSpec = None,
    own_rewards: bool = False,
) -> Generated:
    rng = np.random.default_rng(whole("seed", seed, 0, 2**32))
    with closing(text_env(env)) as task:
        count = getattr(task.unwrapped, "data_episodes", 1000) if count is None else count
        seeds = list(islice(fresh_seeds(rng), whole("episodes", count, 1, 10**7)))
        test, policy = success_test(task, success), behaviour(rng)
        started = (LiveEpisode(task, each, test, own_rewards) for each in seeds)
        if guide is None:
            return Generated(finish([live], policy)[0] for live in started)
        return Generated(_followed(live, guide) for live in started)


def behaviour(rng: np.random.Generator) -> Policy:
    def choose(live: LiveEpisode) -> str:
        if own := getattr(live.env.unwrapped, "behaviour", None):
            return own(rng)
        if not live.actions:
            raise InputError(
                'This task lists no info["actions"] and has no behaviour(rng), so llmguide cannot '
                "play it unaided. Add one of them, or pass data=."
            )
        return live.actions[int(rng.integers(len(live.actions)))]

    return lambda running: [choose(live) for live in running]


def _followed(live: LiveEpisode, guide: Guide) -> Episode:
    problem = abstraction_of(live.env, None).ground(live.observation)
    plan = guide.plan(problem).plan
    guide.count(1, plan is None)
    if not (plan and isinstance(problem, Refinable)):
        raise InputError("This abstraction's steps are not tied to actions. Give it actions=.")
    actions: Sequence[str] = problem.refine(plan)  # type: ignore[assignment]
    for action in actions:
        if not live.over:
            live.take(action)
    return live.episode
