"""A small DealOrNoDeal, whose own reward is whether the agent kept to a style."""

from __future__ import annotations

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.arguments import one_of, whole
from llmguide.roles.captions import Moment

# What the agent asks to keep, and the points that it and the partner then get.
_PROPOSALS = (
    ("the book", 5, 8),
    ("the hat", 3, 7),
    ("the ball", 2, 5),
    ("book and hat", 8, 5),
    ("book and ball", 7, 3),
    ("everything", 10, 0),
)
_DEMANDS = (8, 5, 3)
"""The least that the partner accepts, in each round."""

_STYLES = {
    "versatile": "Ask more than once, and never for the same thing twice.",
    "stubborn": "Ask for the same thing more than once.",
    "competitive": "Score more than the partner.",
    "push-over": "Score less than the partner.",
}


class Deal(gym.Env):
    """Split a book, a hat and a ball in up to three proposals, with a partner who gives way.

    Args:
        objective: The style that pays: "versatile", "stubborn", "competitive" or "push-over".
    """

    OBJECTIVES = tuple(_STYLES)

    def __init__(self, objective: str = "stubborn") -> None:
        self._style = one_of("objective", objective, _STYLES)
        self.objective = _STYLES[self._style]
        self.action_space = spaces.Discrete(len(_PROPOSALS))
        self.observation_space = spaces.MultiDiscrete([len(_PROPOSALS) + 1] * len(_DEMANDS))

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        super().reset(seed=seed)
        self._asked: list[int] = []
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, object]]:
        asked = self._asked
        asked.append(whole("An action", int(action), 0, len(_PROPOSALS) - 1))
        _, own, other = _PROPOSALS[asked[-1]]
        if other < _DEMANDS[len(asked) - 1]:
            if len(asked) < len(_DEMANDS):
                return self._observe(), 0.0, False, False, {}
            own = other = 0
        repeated = len(set(asked)) < len(asked)
        met = {
            "versatile": len(asked) > 1 and not repeated,
            "stubborn": repeated,
            "competitive": own > other,
            "push-over": own < other,
        }[self._style]
        asks = ", then ".join(_PROPOSALS[each][0] for each in asked)
        text = f"You ask for {asks}. You score {own}, and the partner {other}."
        return self._observe(), float(met), True, False, {"is_success": met, "text": text}

    def event(self, before: Moment, action: int, after: Moment) -> str | None:
        """The whole negotiation in words once it ends, for a role.

        Args:
            before: Unused.
            action: Unused.
            after: The observation and the `info` after the step.
        """
        return after.info.get("text")

    def _observe(self) -> np.ndarray:
        return np.array([*self._asked, *[-1] * (len(_DEMANDS) - len(self._asked))]) + 1
