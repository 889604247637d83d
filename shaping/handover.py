"""Who adds the shaping to the reward: the env by default, or else the learner.

Whatever lies outside a shaped env sees its rewards. A monitor would then write shaped returns, and
a normaliser would keep the shaping from cancelling. So while one of llmguide's learners trains, the
env returns the task's reward, and the learner takes its own from `info["llmguide"]["reward"]`.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym

from llmguide.core import InputError

_EVALUATIONS = ("stable_baselines3.common.evaluation", "sb3_contrib.common.maskable.evaluation")


class RewardLayer(gym.Wrapper):
    """A wrapper that adds to the task's reward."""

    _handed_over, _owed = False, 0.0

    def hand_over(self, gamma: float | None) -> bool:
        """Leave the adding to a learner with this discount, or with None take it back.

        Returns whether this layer, or one inside it, adds anything.
        """
        self._handed_over, self._owed = gamma is not None, 0.0
        inner = self.env.has_wrapper_attr("hand_over")
        return inner and self.env.get_wrapper_attr("hand_over")(gamma)

    def take_owed(self) -> float:
        """What it has left the learner to add since the last call, which may be many steps ago."""
        owed, self._owed = self._owed, 0.0
        return owed

    def _returned(self, own: Mapping[str, Any]) -> float:
        """What `step` returns as its reward, from this step's `info["llmguide"]`."""
        task, paid = own["task_reward"], own["reward"]
        if task == paid or under_evaluation():
            return task
        if not self._handed_over:
            return paid
        self._owed += paid - task
        return task

    def _rewards_inside(self, received: float, info: Mapping[str, Any]) -> tuple[float, float]:
        """Of the inner env's step: the task's reward, and that with what inner layers add."""
        own = info.get("llmguide")
        if own is not None and self._handed_over and self.env.has_wrapper_attr("take_owed"):
            owed = self.env.get_wrapper_attr("take_owed")()
            if owed and owed != own["reward"] - own["task_reward"]:  # Several steps went by.
                raise changed_reward(wrappers_outside(self.env))
        if own is None or own["reward"] == own["task_reward"]:
            return received, received
        if received not in (own["reward"], own["task_reward"]):
            raise changed_reward(wrappers_outside(self.env))
        return own["task_reward"], own["reward"]


def under_evaluation() -> bool:
    """Whether SB3's or sb3-contrib's `evaluate_policy` is taking this step, as for a callback.

    It adds up the rewards that it gets, unless it finds a `Monitor`, and tells the env nothing.
    A monitor inside every shaped env would not do: SB3 would then add none of its own, and would
    miss each episode that an outer time limit ends.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in _EVALUATIONS:
            return True
        frame = frame.f_back
    return False


def wrappers_outside(layer: object) -> list[object]:
    """Those around the first env's outermost `RewardLayer`, as far as they are in this process."""
    found = []
    while layer is not None and not isinstance(layer, RewardLayer):
        own = vars(layer)
        found += [layer] * ("venv" in own or "env" in own)
        layer = own["envs"][0] if "envs" in own else own.get("venv", own.get("env"))
    return found


def changed_reward(suspects: Iterable[object]) -> InputError:
    names = " or ".join(dict.fromkeys(type(each).__name__ for each in suspects))
    return InputError(
        f"A wrapper outside the shaping{f' ({names})' * bool(names)} changes the reward. The "
        "shaping would then no longer cancel, and could change the optimal policy. Put that "
        "wrapper inside, as in llmguide.wrap(Wrapper(env)), or remove it."
    )
