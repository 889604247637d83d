"""The running statistics of the normalisers around a run's envs, which its policy depends on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from llmguide.core import InputError, Record
from llmguide.wrappers import wrappers_of

_PARTS = ("mean", "var", "count")


def statistics(venv: VecEnv) -> list[Record]:
    """As plain values."""
    return [{n: np.asarray(getattr(each, n)).tolist() for n in _PARTS} for each in _running(venv)]


def set_statistics(venv: VecEnv, saved: list[Record]) -> None:
    if len(running := list(_running(venv))) != len(saved):
        raise InputError("The saved run had other normalisers than this env has. Use the same.")
    for each, values in zip(running, saved, strict=True):
        each.mean, each.var = (np.array(values[n], each.mean.dtype) for n in _PARTS[:2])
        each.count = values["count"]


def normalise_alike(acting: VecEnv, training: VecEnv) -> None:
    """Let each env of `acting` read the first training env's statistics, and never change them."""
    for first in _envs(training)[:1]:
        for env in _envs(acting):
            inner_first = ([*_layers(each, NormalizeObservation)][::-1] for each in (env, first))
            for own, theirs in zip(*inner_first, strict=False):
                own.obs_rms, own.update_running_mean = theirs.obs_rms, False


def _running(venv: VecEnv) -> Iterator[Any]:
    if scaler := unwrap_vec_normalize(venv):
        seen = getattr(scaler, "obs_rms", {})
        yield from seen.values() if isinstance(seen, dict) else [seen]
        yield scaler.ret_rms
    for env in _envs(venv):
        yield from (layer.obs_rms for layer in _layers(env, NormalizeObservation))
        yield from (layer.return_rms for layer in _layers(env, NormalizeReward))


def _envs(venv: VecEnv) -> list[Any]:
    return getattr(venv.unwrapped, "envs", [])


def _layers(env: Any, kind: type) -> Iterator[Any]:
    return (layer for layer in wrappers_of(env) if isinstance(layer, kind))
