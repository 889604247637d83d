"""What a run has to do with every model that is used in it, whoever built that model.

An abstraction, a task or a planner can hold a model that the run's options never reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from llmguide.core import Record

_device = ContextVar("device", default="auto")
_used: ContextVar[dict[str, Record] | None] = ContextVar("used", default=None)


@contextmanager
def run_scope(device: object) -> Iterator[None]:
    """Within it, a model on "auto" takes `device`, and `models_used` lists each model."""
    on, used = _device.set(device_for(device)), _used.set(models_used())
    try:
        yield
    finally:
        _device.reset(on)
        _used.reset(used)


def device_for(asked: object) -> str:
    name = str(asked).strip().lower()
    return _device.get() if name == "auto" else name


def models_used() -> dict[str, Record]:
    """By each model's name, what tells which one it was. It grows while the scope lasts."""
    used = _used.get()
    return {} if used is None else used


def note_use(name: str, **facts: object) -> None:
    models_used().setdefault(name, {}).update(facts)
