"""Between one env's `info` and a vector env's, which has an array and a mask for each key."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import DTypeLike

from llmguide.masks import KEY
from llmguide.shaping.vector.member import Shaped

Infos = Mapping[str, Any] | Sequence[dict[str, Any]]
"""The second form is that of gymnasium's `DictInfoToList`."""


def as_one_dict(env: VectorEnv, infos: Infos) -> Mapping[str, Any]:
    if isinstance(infos, Mapping):
        return infos
    merged: dict[str, Any] = {}
    for number, info in enumerate(infos):
        merged = env._add_info(merged, info, number)
    return merged


def in_form_of(given: Infos, infos: dict[str, Any]) -> Any:
    if isinstance(given, Mapping):
        return infos
    return [info_of(infos, number, len(given)) for number in range(len(given))]


def info_of(infos: Mapping[str, Any], number: int, count: int) -> dict[str, Any]:
    """That of one of `count` envs. A value that has no entry for each env belongs to them all."""
    found = {}
    for key, value in infos.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        mask = infos.get(f"_{key}")
        if is_mask or (mask is not None and not mask[number]):
            continue
        if isinstance(value, Mapping):
            found[key] = info_of(value, number, count)
        else:
            rows = getattr(value, "ndim", isinstance(value, list | tuple))
            found[key] = value[number] if rows and len(value) == count else value
    return found


def with_shaping(
    infos: Mapping[str, Any], shaped: Mapping[int, Shaped], count: int
) -> dict[str, Any]:
    """`infos`, with these envs' `info["llmguide"]`, and their abstraction's action masks."""
    own = _arrays({number: each.own for number, each in shaped.items()}, count)
    masks = {number: {KEY: each.mask} for number, each in shaped.items() if each.mask is not None}
    return {**infos, **_arrays(masks, count), "llmguide": own, "_llmguide": mask_of(shaped, count)}


def _arrays(infos: Mapping[int, Mapping[str, Any]], count: int) -> dict[str, np.ndarray]:
    """gymnasium types an array by its first value, and so turns an unknown success into False."""
    found = {}
    for key in dict.fromkeys(key for each in infos.values() for key in each):
        values = {number: each[key] for number, each in infos.items() if key in each}
        kinds = {_kind(value) for value in values.values()}
        kind = kinds.pop() if len(kinds) == 1 else object
        found[key] = array = np.full(count, None) if kind is object else np.zeros(count, kind)
        for number, value in values.items():
            array[number] = value
        found[f"_{key}"] = mask_of(values, count)
    return found


def mask_of(present: Mapping[int, object], count: int) -> np.ndarray:
    return np.array([number in present for number in range(count)])


def _kind(value: object) -> DTypeLike:
    if isinstance(value, np.ndarray):
        return np.dtype((value.dtype, value.shape))
    if isinstance(value, bool | np.bool_):
        return bool
    return float if isinstance(value, float | Real) else object
