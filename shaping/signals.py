"""Keeps logged returns the task's own, wherever the monitor sits."""

from __future__ import annotations

from typing import Any


class FinalInfo(dict[str, Any]):
    """The `info` of an episode's last step.

    A monitor outside the shaping sums shaped rewards, and files the sum as `info["episode"]["r"]`,
    where loggers look for it. This dict puts the task's return there in its place.
    """

    def __setitem__(self, key: str, value: Any) -> None:
        own = self.get("llmguide")
        if key == "episode" and own and isinstance(value, dict) and "r" in value:
            value = {**value, "r": own["task_return"]}
        super().__setitem__(key, value)

    def copy(self) -> FinalInfo:
        return FinalInfo(self)
