"""Action masks, which tell a learner the actions that it may take, in sb3-contrib's form."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.core import Action, InputError, Record
from llmguide.wrappers import bare_actions, wrappers_of

KEY, METHOD = "action_mask", "action_masks"
_WRITE_NO_MASKS = ("gymnasium", "minigrid", "stable_baselines3", "llmguide")
NO_MASKS = (
    "This env gives no action masks. Give it a method action_masks(), or put the mask in "
    'info["action_mask"] at each reset and step. Or pass masks="abstraction" to train, wrap or '
    "make, which takes the legal actions from the plan's critic."
)


class MaskReader:
    """Reads an env's masks, from its outermost `action_masks()` or else from its `info`.

    A mask is for the actions of the layer that gives it, and wrappers outside that may renumber
    them. The one in `info` is taken to be the bare env's, unless its size says otherwise.

    Args:
        space: The actions that the masks are wanted for.
        env: It is None for an env in another process, whose wrappers cannot be seen.
    """

    def __init__(self, space: gym.Space, env: gym.Env | None) -> None:
        self._sizes, self._picks, self._doubt = part_sizes(space), list[int](), ""
        self.giver = None if env is None else giver_of(env)
        if env is None:
            return
        inner = env.unwrapped if self.giver is None else self.giver
        if isinstance(inner.action_space, spaces.Discrete):
            self._inner_size, start = int(inner.action_space.n), int(inner.action_space.start)
            picks = [own - start for own in (bare_actions(env, inner) or {}).values()]
            if picks != list(range(self._inner_size)):
                self._picks = picks
                if self.giver is None and len(picks) == self._inner_size:
                    self._doubt = _possible_writer(env)

    @property
    def order(self) -> Record | None:
        """Which entries count, in a mask of `size` entries that is for an inner layer's actions."""
        return {"size": self._inner_size, "picks": self._picks} if self._picks else None

    def now(self, info: Mapping[str, Any], at_reset: bool) -> np.ndarray:
        """The mask of the state that the env is in, and `info` came with. A reset may lack one."""
        if self.giver is not None:
            return self.flat(getattr(self.giver, METHOD)())
        if info.get(KEY) is None and not at_reset:
            raise InputError(NO_MASKS)
        return self.flat(info.get(KEY))

    def flat(self, given: object) -> np.ndarray:
        """One flag for each value of each part of the action. None allows them all."""
        if given is None:
            return np.ones(sum(self._sizes), bool)
        mask = mask_flags(given)
        if self._picks and len(mask) == self._inner_size:
            if self._doubt:
                raise InputError(
                    f'A wrapper reorders the actions, and {self._doubt} may have put info["{KEY}"] '
                    f"in either order. Give {self._doubt} a method action_masks(), or put it "
                    "inside that wrapper."
                )
            mask = mask[self._picks]
        if len(mask) != sum(self._sizes):
            raise InputError(
                f"The action mask has {len(mask)} entries, and needs {sum(self._sizes)}: one for "
                "each value of each part of the action. Mend it, or give a wrapper that changes "
                "the actions its own action_masks()."
            )
        return never_empty(mask, self._sizes)


def giver_of(env: gym.Env) -> gym.Env | None:
    """The outermost layer with masks of its own. A shaped env may only relay those of `info`."""
    for layer in wrappers_of(env):
        method = inspect.getattr_static(layer, METHOD, None)
        if method is not None and not getattr(method, "relays_info", False):
            return layer
    return env.unwrapped if hasattr(env.unwrapped, METHOD) else None


def mask_of(legal: Iterable[Action], space: Any) -> np.ndarray:
    """It allows each value that some legal action has, in each part of the action."""
    sizes, first = part_sizes(space), np.ravel(getattr(space, "start", 0))
    mask, offsets = np.zeros(sum(sizes), bool), np.cumsum(sizes) - sizes
    for action in legal:
        values = np.ravel(action.value if isinstance(action, Enum) else action)
        fits = values.dtype.kind in "biu" and len(values) == len(sizes)
        if not (fits and ((first <= values) & (values < first + sizes)).all()):
            raise InputError(f"The abstraction's action {action!r} is not in {space}. Mend it.")
        mask[offsets + values - first] = True
    return never_empty(mask, sizes)


def check_maskable(space: gym.Space) -> None:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(
            f"Action masks are for Discrete, MultiDiscrete and MultiBinary actions, not {space}."
        )


def part_sizes(space: Any) -> list[int]:
    check_maskable(space)
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.n))
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()


def mask_flags(given: Any) -> np.ndarray:
    """gymnasium's form for a MultiDiscrete space is a tuple with an array for each part."""
    nested = isinstance(given, tuple | list) and len(given) and np.ndim(given[0])
    values = np.concatenate([np.ravel(part) for part in (given if nested else [given])])
    if values.dtype.kind not in "biuf" or (values != (flags := values.astype(bool))).any():
        raise InputError(
            f"An action mask has 1 for each legal action and 0 for the rest, not {given!r:.200}."
        )
    return flags


def never_empty(mask: np.ndarray, sizes: list[int]) -> np.ndarray:
    """An agent must act in a dead end too, so a part with no legal value gets them all."""
    start = 0
    for size in sizes:
        if not (part := mask[start : start + size]).any():
            part[:] = True
        start += size
    return mask


def _possible_writer(env: gym.Env) -> str:
    """The name of a user's wrapper that can change `info`, outside one that renumbers actions."""
    for layer in wrappers_of(env):
        if type(layer).step.__module__.partition(".")[0] not in _WRITE_NO_MASKS:
            own = bare_actions(layer.env) or {}
            if [*own.values()] != sorted(own.values()):
                return type(layer).__name__
    return ""
