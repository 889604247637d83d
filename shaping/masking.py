"""The action masks that a shaped env offers: the env's own, or its abstraction's."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from llmguide.abstractions.binding import route_for
from llmguide.core import Abstraction, InputError, Observation, Problem, RouteSpec
from llmguide.family import NO_LEGAL_ACTIONS, family_named
from llmguide.masks import KEY, MaskReader, check_maskable, giver_of, mask_of


class OwnMasks:
    """The env's own, which are read only when someone asks."""

    def __init__(self, env: gym.Env) -> None:
        self._env, self._at_reset = env, True
        self._info: dict[str, Any] = {}
        self.relays_info = giver_of(env) is None

    @cached_property
    def _reader(self) -> MaskReader:
        return MaskReader(self._env.action_space, self._env)

    def start(self, obs: Observation, info: dict[str, Any], problem: Problem | None) -> None:
        self._info, self._at_reset = info, True

    def step(self, obs: Observation, info: dict[str, Any], terminated: bool) -> None:
        self._info, self._at_reset = info, False

    def __call__(self) -> np.ndarray:
        return self._reader.now(self._info, self._at_reset)


class AbstractionMasks:
    """The actions that the plan's critic would allow as a next step. They need no plan.

    They replace any mask in `info`, with the type that gymnasium's `sample` takes.
    """

    relays_info = False

    def __init__(self, space: gym.Space, abstraction: Abstraction) -> None:
        self._space, self._abstraction = space, abstraction
        self._family, self._mask = family_named(abstraction.family), mask_of((), space)

    def start(self, obs: Observation, info: dict[str, Any], problem: Problem | None) -> None:
        self._problem = self._abstraction.ground(obs) if problem is None else problem
        self.step(obs, info, False)

    def step(self, obs: Observation, info: dict[str, Any], terminated: bool) -> None:
        own = self._abstraction
        legal = (
            () if terminated else self._family.legal_actions(own, self._problem, own.observe(obs))
        )
        self._mask = mask_of(legal, self._space)
        info[KEY] = self._mask.astype(np.int8)

    def __call__(self) -> np.ndarray:
        return self._mask.copy()


def check_route(env: gym.Env, route: RouteSpec) -> None:
    """For `masks="abstraction"`, before a learned abstraction spends steps or a model's calls."""
    check_maskable(env.action_space)
    if getattr(route_for(env, route), "costly", False):
        raise InputError(NO_LEGAL_ACTIONS)
