"""What a model needs beside an observation to act: its recurrent state, and the action masks."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import Action, InputError, Observation, Record
from llmguide.masks import KEY, METHOD, NO_MASKS, MaskReader


def takes_masks(model: Any) -> bool:
    """A `MaskablePPO` does, unless it learned with `use_masking=False`."""
    takes = METHOD in inspect.signature(model.predict).parameters
    return takes and getattr(model, "mask_source", "env") is not None


def mask_source(env: gym.Env | VecEnv) -> str:
    """The option `masks`, of whichever layer of `env` has set it."""
    has = env.has_attr if isinstance(env, VecEnv) else env.has_wrapper_attr
    return "abstraction" if has("masked_by_abstraction") else "env"


class Actor:
    """Calls a model's `predict` through a batch of episodes that start together."""

    def __init__(self, model: Any, **given: Any) -> None:
        self._model, self._given = model, given
        self._takes_state = "state" in inspect.signature(model.predict).parameters

    def __call__(self, obs: Observation, masks: np.ndarray | None = None) -> Action:
        given = self._given if masks is None else {**self._given, METHOD: masks}
        result = self._model.predict(obs, **given)
        if self._takes_state and result[1] is not None:
            self._given["state"] = result[1]
        return result[0]

    def keep(self, rows: np.ndarray) -> None:
        """The other episodes have ended. Each part of a state is by layer, episode and unit."""
        if "state" in self._given:
            self._given["state"] = tuple(part[:, rows] for part in self._given["state"])


class VectorMasks:
    """The masks of a vector env's present states.

    Args:
        venv: Its steps must be told to `note`.
        shown: The `shown` of the last reader of `venv`, or None if that has just been reset.
        needed: Whether a step that gives no mask is an error.

    Attributes:
        shown: What each env last gave as its `info["action_mask"]`.
    """

    def __init__(
        self, venv: VecEnv, shown: list[object] | None = None, needed: bool = True
    ) -> None:
        first = getattr(venv.unwrapped, "envs", [None])[0]
        self._venv, self._reader = venv, MaskReader(venv.action_space, first)
        # A wrapper outside the shaping may change the `info` that the shaped env would relay.
        relayed = (
            first is not None and self._reader.giver is None and first.has_wrapper_attr(METHOD)
        )
        self._has_method, self._needed = venv.has_attr(METHOD) and not relayed, needed
        self.shown = shown or [info.get(KEY) for info in venv.unwrapped.reset_infos]

    def note(self, dones: np.ndarray, infos: Sequence[Record], envs: Sequence[int]) -> None:
        """After a step of `envs`. The info of one that has ended is of its old episode."""
        starts = self._venv.unwrapped.reset_infos
        for env in envs:
            self.shown[env] = mask = (starts if dones[env] else infos)[env].get(KEY)
            if mask is None and self._needed and not (self._has_method or dones[env]):
                raise InputError(NO_MASKS)

    def now(self, envs: Sequence[int]) -> np.ndarray:
        if self._has_method:
            given = self._venv.env_method(METHOD, indices=envs)
        else:
            given = [self.shown[env] for env in envs]
        return np.stack([self._reader.flat(each) for each in given])
