"""Tells whether an episode has succeeded, and what says so. It never guesses from the reward."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from llmguide.core import GoalTest, InputError, LLMGuideError, Observation, SuccessSpec
from llmguide.family import family_of
from llmguide.inputs import REFERENCE, attribute_of

FLAG_KEYS = ("is_success", "success")
FROM_FLAG = "the env's is_success or success"
FROM_ABSTRACTION = "the abstraction's goal"
_CHOSEN = "the user's "
GOALS_JOINED_BY = " & "
"""Between the names of several abstractions, as a study gives them to all its arms."""

HOW_TO_GIVE = (
    "Pass success, which is the name of an info key or a function of (obs, reward, terminated, "
    'info). In a study file or a flag, name the function as "my_task:won"'
)


class Outcome(NamedTuple):
    """`source` says in words what decided. Both are None where success is unknown."""

    success: bool | None
    source: str | None


UNKNOWN = Outcome(None, None)


def flag(obs: Observation, reward: float, terminated: bool, info: Mapping[str, object]) -> bool:
    """A `success` for an env that sets its flag in some episodes only. The rest are failures."""
    return bool(_flagged(info).success)


class SuccessTest:
    """Judges each step of one env. An episode's success is that of its last step.

    The first of these decides: the user's `success`, that of an inner `wrap`, the env's own flag,
    its family's goal test, and the goal of the user's abstraction.

    Args:
        env: The env whose steps it will be shown.
        success: What the user gave, if anything.
        route: The user's abstraction, or the one that the env carries.
    """

    def __init__(self, env: gym.Env, success: SuccessSpec = None, route: object = None) -> None:
        given: object = success
        if names := references_in(success):
            given = attribute_of(names[0]) if len(names) == 1 else _AgreedGoal(names)
        self._key = given if isinstance(given, str) else None
        self._function: Callable[..., object] | None = given if callable(given) else None
        self._name, self._key_seen = name_of_success(success), False
        self._goal = goal_of(given)
        if given is None:
            self._goal = family_of(env).goal_test(env) or goal_of(route)
        elif not (self._key or self._function or self._goal):
            raise InputError(f"success cannot be {given!r}. {HOW_TO_GIVE}.")
        self._chosen = given is not None
        self._early: list[bool | None] = []

    def reset(self, obs: Observation) -> None:
        self._early = []
        if self._goal is not None:
            self._goal.reset(obs)

    def read_early(self, obs: Observation, terminated: bool) -> None:
        """The simulator is about to be reset, and its last step has yet to be judged."""
        if self._goal is not None and self._goal.source != FROM_ABSTRACTION:
            self._early = [self._goal.reached(obs, terminated)]

    def __call__(
        self,
        obs: Observation,
        reward: float,
        terminated: bool,
        truncated: bool,
        info: Mapping[str, object],
    ) -> Outcome:
        over = terminated or truncated
        if self._function is not None:
            return self._by_function(self._function, over, obs, reward, terminated, info)
        if self._key is not None:
            return self._by_key(self._key, over, info)
        if not self._chosen and (found := _reported(info)).source:
            return found
        if self._goal is None:
            return UNKNOWN
        reached = self._early[0] if self._early else self._goal.reached(obs, terminated)
        return UNKNOWN if reached is None else Outcome(bool(reached), self._goal.source)

    def _by_function(self, function: Callable[..., object], over: bool, *step: object) -> Outcome:
        try:
            answer = function(*step)
        except LLMGuideError:
            raise
        except Exception as error:
            if isinstance(error, KeyError) and not over:  # `info` may gain that key at the end.
                return UNKNOWN
            raise InputError(
                f"success={self._name} raised {type(error).__name__}: {error}. It must be a "
                "function of (obs, reward, terminated, info)."
            ) from error
        source = FROM_FLAG if function is flag else f"{_CHOSEN}function {self._name}"
        return Outcome(_truth(f"The answer of success={self._name}", answer), source)

    def _by_key(self, key: str, over: bool, info: Mapping[str, object]) -> Outcome:
        self._key_seen = self._key_seen or key in info
        if not (self._key_seen or over):
            return UNKNOWN
        if not self._key_seen:
            keys = ", ".join(repr(each) for each in info if each not in ("episode", "llmguide"))
            raise InputError(
                f"success={key!r} names an info key, but an episode ended without it. Its info has "
                f"{keys or 'no keys'}. Mend the name. If the env sets that key in some episodes "
                f"only, pass a function that gives info.get({key!r}, False)."
            )
        return Outcome(_truth(f"info[{key!r}]", info.get(key)), f"{_CHOSEN}info key {key}")


class _AgreedGoal(GoalTest):
    """The goals of several abstractions. None is preferred, so an ending must suit them all."""

    source = FROM_ABSTRACTION

    def __init__(self, names: Sequence[str]) -> None:
        goals = {name: goal_of(attribute_of(name)) for name in names}
        self._goals = {name: goal for name, goal in goals.items() if goal is not None}

    def goal_test(self) -> GoalTest | None:
        return self if self._goals else None

    def reset(self, obs: Observation) -> None:
        for goal in self._goals.values():
            goal.reset(obs)

    def reached(self, obs: Observation, terminated: bool) -> bool:
        found = {bool(goal.reached(obs, terminated)): name for name, goal in self._goals.items()}
        if terminated and len(found) > 1:
            raise InputError(
                f"An episode ended at the goal of {found[True]}, and not of {found[False]}. "
                f'Choose one for all, above the arms: success = "{found[True]}".'
            )
        return False not in found


def references_in(success: object) -> list[str]:
    """The user's code that `success` names, as "module:attribute". An `info` key names none."""
    names = success.strip().split(GOALS_JOINED_BY) if isinstance(success, str) else []
    return names if all(map(REFERENCE.fullmatch, names)) else []


def goal_of(route: object) -> GoalTest | None:
    """The test of the goal that a user gave their abstraction, if `route` has such a goal."""
    return route.goal_test() if hasattr(route, "goal_test") else None


def name_of_success(success: SuccessSpec) -> str | None:
    if isinstance(success, str | None):
        return success
    return getattr(success, "__name__", type(success).__name__)


def pays_off(reward: float, previous: float) -> bool:
    """Whether an ending's reward looks like a goal's: it pays, or costs no more than a step.

    Where success is unknown, this gives plans an ending to aim at, and to be checked against. A
    death can pass it, so it must never reach a result.
    """
    return reward > 0 or (previous < 0 and reward >= previous)


def _reported(info: Mapping[str, Any]) -> Outcome:
    own = info.get("llmguide", {})
    inner = Outcome(own.get("success"), own.get("success_from"))
    if inner.source and inner.source.startswith(_CHOSEN):
        return inner
    return flagged if (flagged := _flagged(info)).source else inner


def _flagged(info: Mapping[str, object]) -> Outcome:
    for key in FLAG_KEYS:
        if info.get(key) is not None:
            return Outcome(_truth(f"info[{key!r}]", info[key]), FROM_FLAG)
    return UNKNOWN


def _truth(name: str, value: object) -> bool:
    """Only a flag will do: 0.3, NaN and "False" are all true to Python."""
    if value is None or value is True or value is False:
        return bool(value)
    plain = np.ravel(value.tolist() if hasattr(value, "tolist") else np.array(value, object))
    if len(plain) != 1 or plain[0] not in (0, 1):
        raise InputError(
            f"{name} must be true or false, or 1 or 0, not {value!r:.100}. {HOW_TO_GIVE}."
        )
    return bool(plain[0])
