"""What the wrappers around an env do to its actions."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import gymnasium as gym
from gymnasium import spaces

from llmguide.step_values import action_number

_TRIALS = 8


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """The outermost comes first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def numbers_of(space: spaces.Discrete) -> range:
    return range(int(space.start), int(space.start + space.n))


def bare_actions(env: gym.Env, inner: gym.Env | None = None) -> dict[int, int] | None:
    """For each discrete action of `env`, the one that its wrappers pass to `env.unwrapped`.

    With `inner`, it is the one that they pass to that layer.

    A wrapper that keeps the space, and is no fixed function of the action, is taken for noise. The
    result is None if such a wrapper changes the space.
    """
    if not isinstance(env.action_space, spaces.Discrete):
        return None
    found = {action: action for action in numbers_of(env.action_space)}
    for layer in wrappers_of(env):
        if layer is inner:
            break
        if (mapping := _fixed_mapping(layer, [*found.values()])) is not None:
            found = {action: mapping[own] for action, own in found.items()}
        elif layer.action_space != layer.env.action_space:
            return None
    return found


def _fixed_mapping(layer: gym.Wrapper, actions: list[int]) -> dict[int, int] | None:
    """It asks a copy that is cut off from the env, so that nothing is drawn or read there."""
    if not isinstance(layer, gym.ActionWrapper) or type(layer).step is not gym.ActionWrapper.step:
        return None
    twin = copy.copy(layer)
    twin.action_space, twin.env = layer.action_space, gym.Wrapper.__new__(gym.Wrapper)
    before = dict(vars(twin))
    try:
        trials = {tuple(action_number(twin.action(a)) for a in actions) for _ in range(_TRIALS)}
    except Exception:  # It needs the env.
        return None
    stateful = any(before.get(name) is not value for name, value in vars(twin).items())
    if stateful or len(trials) > 1 or None in (inner := trials.pop()):
        return None
    return dict(zip(actions, inner, strict=True))  # type: ignore[arg-type]
