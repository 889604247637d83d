"""The machine's name, and the device that a run has asked for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import cpuinfo

_run_device = ContextVar("run_device", default="auto")


@cache
def cpu_name() -> str:
    """The processor's model. Some processors give none. The first call takes about a second."""
    return cpuinfo.get_cpu_info().get("brand_raw", "unknown")


@contextmanager
def models_on(device: str) -> Iterator[None]:
    """A local model that is named meanwhile runs on `device`, unless it has a device of its own.

    An abstraction or an env may name a model, far from the options of the run that builds it.
    """
    token = _run_device.set(model_device(device))
    try:
        yield
    finally:
        _run_device.reset(token)


def model_device(device: str) -> str:
    """`device`, or in place of "auto" that of the run that is being built."""
    name = str(device).strip().lower()
    return _run_device.get() if name == "auto" else name
