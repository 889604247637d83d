"""What `info["llmguide"]` holds, from `wrap` and from the compiled env alike."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from llmguide.success import Outcome

OF_THE_PLAN = {"shaping", "potential", "subgoal", "plan", "source"}
_NOT_YET = Outcome(False, None)


def step_signals(
    task_reward: float,
    task_return: float,
    reward: float,
    outcome: Outcome,
    shaping: float,
    potential: float,
    subgoal: str | None,
) -> dict[str, object]:
    return {
        "task_reward": task_reward,
        "task_return": task_return,
        "reward": reward,
        "success": outcome.success,
        "success_from": outcome.source,
        "shaping": shaping,
        "potential": potential,
        "subgoal": subgoal,
    }


def reset_signals(
    potential: float, subgoal: str | None, plan: tuple[str, ...] | None, source: str | None
) -> dict[str, object]:
    return {
        **step_signals(0.0, 0.0, 0.0, _NOT_YET, 0.0, potential, subgoal),
        "plan": plan,
        "source": source,
    }


class InfoLoggingTaskReturn(dict[str, Any]):
    """An `info` in which a monitor's `info["episode"]["r"]` becomes the task's own return.

    A monitor outside the shaping sees only shaped rewards, and `info` is all that passes between
    the two. A copy into a plain dict ends the effect, so llmguide's learners do not rely on it.
    """

    def __setitem__(self, key: str, value: object) -> None:
        if key == "episode" and isinstance(value, dict) and "r" in value and "llmguide" in self:
            value = {**value, "r": self["llmguide"]["task_return"]}
        super().__setitem__(key, value)

    def copy(self) -> InfoLoggingTaskReturn:
        return InfoLoggingTaskReturn(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> InfoLoggingTaskReturn:
        """SB3 copies every step's `info`. The signals cannot change, so theirs can be shallow."""
        return InfoLoggingTaskReturn(
            {
                key: dict(value) if key == "llmguide" else deepcopy(value, memo)
                for key, value in self.items()
            }
        )
