"""What `info["llmguide"]` holds, from `wrap` and from the compiled env alike."""

from __future__ import annotations

from typing import Any


def step_signals(
    task_reward: float,
    task_return: float,
    success: bool,
    shaping: float,
    potential: float,
    subgoal: str | None,
) -> dict[str, Any]:
    return {
        "task_reward": task_reward,
        "task_return": task_return,
        "success": success,
        "shaping": shaping,
        "potential": potential,
        "subgoal": subgoal,
    }


def reset_signals(
    potential: float, subgoal: str | None, plan: tuple[str, ...] | None, source: str | None
) -> dict[str, Any]:
    return {
        **step_signals(0.0, 0.0, False, 0.0, potential, subgoal),
        "plan": plan,
        "source": source,
    }


class StepInfo(dict[str, Any]):
    """An `info` that keeps logged returns the task's own.

    A monitor outside the shaping sums shaped rewards, and files the sum as `info["episode"]["r"]`,
    where loggers look for it. This dict puts the task's return there in its place.
    """

    def __setitem__(self, key: str, value: Any) -> None:
        own = self.get("llmguide")
        if key == "episode" and own and isinstance(value, dict) and "r" in value:
            value = {**value, "r": own["task_return"]}
        super().__setitem__(key, value)

    def copy(self) -> StepInfo:
        return StepInfo(self)
