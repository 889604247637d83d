"""Gives every arm of a study the same test of success in one env."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from llmguide.abstractions.binding import route_for
from llmguide.abstractions.episodes import LONGEST_EPISODE, fresh_seeds, random_actions
from llmguide.core import InputError, Record
from llmguide.envs.sources import create, is_bare
from llmguide.family import family_of
from llmguide.studies.exits import Trial
from llmguide.studies.pool import apart
from llmguide.studies.workers import Tell
from llmguide.success import (
    FROM_ABSTRACTION,
    FROM_FLAG,
    GOALS_JOINED_BY,
    HOW_TO_GIVE,
    SuccessTest,
    goal_of,
)

PROBE_STEPS = 500
_FLAG = "llmguide.success:flag"


class SharedSuccess(NamedTuple):
    """`given` is the `success` of every arm. With None, each finds the same one by itself."""

    given: str | None
    known: bool


def shared_success(
    env_id: str, env: gym.Env, arms: Mapping[tuple[str, str], Mapping[str, object]]
) -> SharedSuccess:
    """From each arm's options, by its name and learner. One arm's `success` holds for all."""
    given = {
        place: _as_text(arm["success"])
        for place, arm in arms.items()
        if arm.get("success") is not None
    }
    if len(set(given.values())) > 1:
        listed = ", ".join(
            dict.fromkeys(f"{name} has {text!r}" for (name, _), text in given.items())
        )
        raise InputError(f"Arms cannot differ in success: {listed}. Set it once, above the arms.")
    for value in given.values():
        SuccessTest(env, value)
        return SharedSuccess(value, True)
    if (own := family_of(env).goal_test(env)) is not None and own.always_knows:
        return SharedSuccess(None, True)
    declared = getattr(env.unwrapped, "sets_is_success", None)
    if declared is not None and is_bare(env):  # A built-in text task needs no probe.
        return SharedSuccess(None, declared)
    # In a process of its own, since an env may end the one that steps it.
    probe = apart(_probe, Trial(env_id, ""))
    source = probe.get("source")
    if source not in (None, FROM_ABSTRACTION):
        return SharedSuccess(_FLAG if source == FROM_FLAG else None, True)
    if routes := _routes_with_goals(env, arms.values()):
        return SharedSuccess(GOALS_JOINED_BY.join(routes), True)
    # Where the env itself has failed, so will its runs, and they will say why.
    return SharedSuccess(None, source is not None or "error" in probe)


def _routes_with_goals(env: gym.Env, arms: Iterable[Mapping[str, object]]) -> dict[str, None]:
    named = (route.strip() for arm in arms if isinstance(route := arm.get("abstraction"), str))
    return dict.fromkeys(name for name in named if goal_of(route_for(env, name)))


def _as_text(success: object) -> str:
    if isinstance(success, str):
        return success.strip()
    if not callable(success):
        raise InputError(f"It cannot be {success!r}. {HOW_TO_GIVE}.")
    module, name = getattr(success, "__module__", "__main__"), getattr(success, "__qualname__", "<")
    if module == "__main__" or not name.isidentifier():
        raise InputError(
            f"A study's workers cannot import success={success!r}. Define it at the top of a "
            'module, and name it as "my_task:won".'
        )
    return f"{module}:{name}"


def _probe(job: Sequence[Trial], tell: Tell) -> Record:
    try:
        return {"source": _probed(job[0].env)}
    except (Exception, SystemExit) as error:
        return {"error": str(error)}


def _probed(env_id: str) -> str | None:
    """What tells a success in a little random play. Some envs set their flag at an ending only."""
    rng, steps, source = np.random.default_rng(0), 0, None
    with closing(create(env_id)) as env:
        test, seeds = SuccessTest(env, None, route_for(env, None)), fresh_seeds(rng)
        while steps < PROBE_STEPS:
            obs, info = env.reset(seed=next(seeds))
            test.reset(obs)
            actions = random_actions(env.action_space, rng)
            for _, action in zip(range(LONGEST_EPISODE), actions, strict=False):
                if isinstance(action, str) and (listed := list(info.get("actions", ()))):
                    action = listed[rng.integers(len(listed))]  # A text task may take no other.
                obs, reward, terminated, truncated, info = env.step(action)
                source = test(obs, float(reward), terminated, truncated, info).source
                steps += 1
                if source not in (None, FROM_ABSTRACTION):
                    return source
                if terminated or truncated:
                    break
    return source
