"""Finds which state of its transition table an env is in, whatever its wrappers show."""

from __future__ import annotations

from collections.abc import Set
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from llmguide.abstractions.graph.observed import hashable_state
from llmguide.core import InputError, Observation, State
from llmguide.wrappers import wrappers_of


class StateReader:
    """It reads the env's `s` if that is a state of the table, and else the env's own observation.

    No wrapper tells whether it changes observations. So in a wrapped env that may lack `s`, a
    `_Listener` goes under the innermost wrapper.
    """

    def __init__(self, env: gym.Env) -> None:
        self._env, self._bare = env, env.unwrapped
        self._listener: _Listener | None = None
        self._has_s = False
        wrappers = list(wrappers_of(env))
        if wrappers and not isinstance(self._bare, TaxiEnv | FrozenLakeEnv | CliffWalkingEnv):
            if not isinstance(last := wrappers[-1], _Listener):
                wrappers[-1].env = last = _Listener(self._bare)
            self._listener = last

    def start(self, obs: Observation, states: Set[State]) -> None:
        """Choose what to read in the episode that has just begun."""
        self._has_s = _among(getattr(self._bare, "s", None), states)
        if self._has_s:
            return
        if self._listener is not None:
            self._listener.note_start(obs, _among(obs, states), self._env)
        space, own = self._bare.observation_space, self._own(obs)
        shifted = (
            isinstance(space, gym.spaces.Discrete)
            and space.start != 0
            and states == set(range(space.n))
        )
        if shifted or not _among(own, states):
            what = f"start at {space.start}" if shifted else f"include {own!r}"  # type: ignore[attr-defined]
            raise InputError(
                f"The observations of {type(self._bare).__name__} {what}, so they are not the "
                "states of its table P. Keep the table's present state in the env's attribute `s`."
            )

    def __call__(self, obs: Observation) -> State:
        return hashable_state(self._bare.s if self._has_s else self._own(obs))  # type: ignore[attr-defined]

    def _own(self, obs: Observation) -> Observation:
        return obs if self._listener is None else self._listener.heard


def _among(value: object, states: Set[State]) -> bool:
    try:
        return hashable_state(value) in states
    except InputError:
        return False


class _Listener(gym.Wrapper):
    """Keeps the bare env's last observation. To the wrapper above, it is that env."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        vars(self).update(heard=None, _at_reset={})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "env" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: object) -> None:
        own = name in vars(self) or "heard" not in vars(self)
        object.__setattr__(self, name, value) if own else setattr(self.env, name, value)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(**arguments)
        self.heard, self._at_reset = result[0], dict(vars(self.env))
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self.heard, self._at_reset = result[0], {}
        return result

    def note_start(self, shown: Observation, is_state: bool, env: gym.Env) -> None:
        """Take the outer observation if a wrapper has moved the start, or if none was heard."""
        now = vars(self.env)
        moved = any(now.get(name) is not value for name, value in self._at_reset.items())
        changers = [each for each in wrappers_of(env) if isinstance(each, gym.ObservationWrapper)]
        if self.heard is None and (changers or not is_state):
            raise InputError(
                "A wrapper hides the state of this env's table. Reset the env after making its "
                "abstraction."
            )
        if self.heard is None or (moved and is_state and not changers):
            self.heard = shown
