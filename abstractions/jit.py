"""The decorator of the games' and potentials' kernels."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_CONSTANTS = ("grid/world.py", "crafter/scene.py", "crafter/tech.py")
_stamps: dict[str, str] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function`, and cache it on disk until a file that it was built from changes.

    numba watches only the function's own file, although it builds in the kernels and constants of
    others. So the name that it caches under carries a digest of those files too.
    """
    module = function.__module__
    if module not in _stamps:
        imported = {getattr(value, "__module__", "") for value in function.__globals__.values()}
        digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
        for constants in _CONSTANTS:
            digest.update((Path(__file__).parent / constants).read_bytes())
        digest.update("".join(_stamps[name] for name in sorted(imported & set(_stamps))).encode())
        _stamps[module] = digest.hexdigest()[:8]
    function.__qualname__ += f"_{_stamps[module]}"
    return numba.njit(cache=True, error_model="numpy")(function)
