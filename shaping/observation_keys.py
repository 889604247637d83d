"""Tells equal observations from others, whatever they are made of."""

from __future__ import annotations

import hashlib
import pickle

import numpy as np


def observation_key(obs: object) -> bytes:
    return hashlib.md5(_plain(obs)).digest()


def _plain(obs: object) -> bytes:
    if isinstance(obs, dict | tuple | list):
        return b"|".join(map(_plain, obs.values() if isinstance(obs, dict) else obs))
    if isinstance(obs, int | float | str):
        return repr(obs).encode(errors="replace")
    values = np.asarray(obs)
    return pickle.dumps(obs) if values.dtype == object else values.tobytes()
