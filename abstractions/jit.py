"""The decorator of the games' and potentials' kernels."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs

from llmguide.caches import can_write, spare_folder

_CONSTANTS = ("grid/world.py", "crafter/scene.py", "crafter/tech.py")
_stamps: dict[str, str] = {}


def _find_a_cache() -> None:
    """numba caches beside a kernel's file or in the home folder, and fails if it can do neither.

    This is for Crafter's noise too, whose kernels lie among the installed packages.
    """
    beside = (Path(file).parent / "__pycache__" for file in (__file__, numba.__file__))
    named = [Path(each) for each in [os.environ.get("NUMBA_CACHE_DIR")] if each]
    shared = [*named, platformdirs.user_cache_path("numba")]
    if not (any(map(can_write, shared)) or all(map(can_write, beside))):
        os.environ["NUMBA_CACHE_DIR"] = str(spare_folder() / "numba")
        numba.config.reload_config()


_find_a_cache()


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
    # No kernel is passed as a value, which is all that a C wrapper is for.
    return numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)(function)
