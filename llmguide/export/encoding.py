"""Reads a run's encoding off the wrappers of its env."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from itertools import dropwhile
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize, VecTransposeImage

from llmguide.core import InputError, Record
from llmguide.envs.factory import TaskMonitor
from llmguide.envs.flat import flattening_step
from llmguide.masks import MaskReader
from llmguide.shaping.wrapper import ShapedEnv
from llmguide.training.acting import mask_source, takes_masks
from llmguide.training.own_wrapper import OwnWrapper
from llmguide.training.run import Run
from llmguide.wrappers import wrappers_of

NEEDS_THE_SIGNAL = (
    "it learned with subgoal_obs=True, so it needs the planner's signal at each step. Train one "
    "without subgoal_obs"
)
_LIBRARIES = ("gymnasium", "llmguide", "stable_baselines3")


def encoding_of(run: Run) -> Record:
    """For run.json: the steps and what they take, or why the policy is `refused` an export."""
    try:
        if run.spec.options["subgoal_obs"]:
            raise InputError(NEEDS_THE_SIGNAL)
        if run.spec.role and run.spec.role.policy_invariant:
            raise InputError(
                'its memory is a language model, which it needs at each step. Use "recurrent_ppo" '
                "in place of that role"
            )
        if envs := getattr(run.model.get_env().unwrapped, "envs", None):
            return _read(run, envs[0])
        with closing(run.acting_envs(n_envs=1, compiled=False)) as plain:
            return _read(run, plain.envs[0])
    except InputError as error:
        return {"refused": str(error)}


def _read(run: Run, env: gym.Env) -> Record:
    masked, venv = takes_masks(run.model), run.model.get_env()
    if masked and mask_source(env) == "abstraction":
        raise InputError(
            'it learned with masks="abstraction", so it needs the planner\'s critic at each step. '
            "Train one with the env's own masks"
        )
    layers = list(wrappers_of(env))
    own = next((each for each in layers if isinstance(each, OwnWrapper)), None)
    if own is not None and run.acting_envs.wrap is None:
        layers = list(wrappers_of(own.shaped))  # An evaluation leaves that wrapper out too.
    # The user keeps the rest: what lies under our own layers, and under any normaliser.
    taken = list(dropwhile(lambda layer: not _is_taken_along(layer), reversed(layers)))
    ours = next((n for n, layer in enumerate(taken) if isinstance(layer, TaskMonitor)), None)
    if ours is None:
        raise InputError("its model was given another env than train built. Give it that one back")
    for layer in taken[ours:]:
        if isinstance(layer, gym.ActionWrapper) and not _is_from(layer, "llmguide"):
            raise _cannot_copy(layer)
    steps = [_step_of(layer) for layer in taken]
    left_out = [
        type(layer).__name__ for layer, step in zip(taken[:ours], steps, strict=False) if step
    ]
    task = taken[ours].env
    without = f"your env without its {' and '.join(left_out)}, from " if left_out else ""
    return {
        "takes": f"{without}the space {_in_words(taken[0].env.observation_space)}",
        "steps": [*filter(None, steps), *_vector_steps(venv)],
        "masked": masked,
        "mask_order": MaskReader(task.action_space, task).order if masked else None,
        "first_action": int(np.ravel(getattr(env.action_space, "start", 0))[0]),
    }


def _is_taken_along(layer: gym.Wrapper) -> bool:
    kinds = TaskMonitor | wrappers.NormalizeObservation
    return isinstance(layer, kinds) or (_is_from(layer, "llmguide") and _changes_obs(layer))


def _step_of(layer: Any) -> Record | None:
    """None for a layer that hands observations on as they are."""
    kind, inner = type(layer), layer.env.observation_space
    if hasattr(layer, "as_step"):
        return layer.as_step()
    if kind is wrappers.NormalizeObservation:
        return _normalising(layer.obs_rms, layer.epsilon)
    if kind is wrappers.FlattenObservation:
        return flattening_step(inner, layer.observation_space.dtype)
    if kind is wrappers.FrameStackObservation and isinstance(inner, spaces.Box):
        if layer.padding_type in ("reset", "zero"):
            return {
                "kind": "stack",
                "count": layer.stack_size,
                "zeros": layer.padding_type == "zero",
            }
    elif kind is wrappers.TransformObservation and (limits := _clipping(layer.func, inner)):
        return {"kind": "clip", "low": limits[0], "high": limits[1]}
    if isinstance(layer, ShapedEnv) and _changes_obs(layer):
        raise InputError(NEEDS_THE_SIGNAL)
    methods = (getattr(kind, name) for name in ("step", "reset"))
    if _changes_obs(layer) or not all(_is_from(each, *_LIBRARIES) for each in methods):
        raise _cannot_copy(layer)
    return None


def _vector_steps(venv: Any) -> Iterator[Record]:
    if not isinstance(venv, VecEnvWrapper):
        return
    yield from _vector_steps(venv.venv)
    if isinstance(venv, VecNormalize) and venv.norm_obs:
        seen = venv.obs_rms
        for key, each in seen.items() if isinstance(seen, dict) else [(None, seen)]:
            yield {**_normalising(each, venv.epsilon), "key": key, "limit": venv.clip_obs}
    elif not isinstance(venv, VecTransposeImage) and (
        venv.observation_space != venv.venv.observation_space
    ):
        raise _cannot_copy(venv)


def _normalising(running: Any, epsilon: float) -> Record:
    std = np.sqrt(running.var + epsilon)
    return {"kind": "normalise", "mean": running.mean.tolist(), "std": std.tolist()}


def _clipping(function: Any, space: gym.Space) -> list[float] | None:
    """The limits, if the function does nothing but clip, as CleanRL's does after a normaliser."""
    if not isinstance(space, spaces.Box):
        return None
    rng, most = np.random.default_rng(0), np.full(space.shape, 1e30)
    trials = [size * rng.standard_normal(space.shape) for size in np.logspace(-2, 4, 30)]
    try:
        low, high = float(np.max(function(-most))), float(np.min(function(most)))
        clips = all(np.allclose(function(each), each.clip(low, high)) for each in trials)
    except Exception:  # It is the user's, and may not take such numbers.
        return None
    return [low, high] if clips else None


def _changes_obs(layer: gym.Wrapper) -> bool:
    return (
        isinstance(layer, gym.ObservationWrapper)
        or "Observation" in type(layer).__name__
        or layer.observation_space != layer.env.observation_space
    )


def _is_from(thing: object, *packages: str) -> bool:
    return getattr(thing, "__module__", "").partition(".")[0] in packages


def _cannot_copy(layer: object) -> InputError:
    return InputError(
        f"it acts through the wrapper {type(layer).__name__}, which an export cannot take along. "
        "Put that in the function that builds the env, inside any normaliser, and train again"
    )


def _in_words(space: gym.Space) -> str:
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{key!r}: {_in_words(part)}' for key, part in space.items())})"
    return "text" if space.dtype is not None and space.dtype.kind == "U" else f"{space!r:.200}"
