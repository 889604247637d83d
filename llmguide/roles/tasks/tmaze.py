"""A corridor whose cue is shown at the first step only."""

from __future__ import annotations

import gymnasium as gym
from gymnasium import spaces

from llmguide.arguments import whole

_SIGHTS = ("A sign points left.", "A sign points right.", "A long corridor.", "A junction.")
_CORRIDOR, _JUNCTION = 2, 3
_FORWARD = 2


class TMaze(gym.Env):
    """Go left (0), right (1) or forward (2). The arm that the sign named pays 1.

    The first action enters the corridor, whatever it is. So with no memory, the best success is
    exactly a half.

    Args:
        length: The steps from the sign to the junction.
    """

    def __init__(self, length: int = 8) -> None:
        self._length = whole("length", length, 2, 1000)
        self.action_space, self.observation_space = spaces.Discrete(3), spaces.Discrete(4)

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[int, dict[str, object]]:
        super().reset(seed=seed)
        self._cue, self._place, self._steps = int(self.np_random.integers(2)), 0, 0
        return self._cue, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        action = whole("An action", int(action), 0, 2)
        turned = self._place == self._length and action != _FORWARD
        self._steps += 1
        self._place = min(self._place + (action == _FORWARD or not self._place), self._length)
        obs = _JUNCTION if self._place == self._length else _CORRIDOR
        late = not turned and self._steps >= 5 * self._length
        won = turned and action == self._cue
        return obs, float(won), turned, late, {"is_success": won}

    def caption(self, obs: int, info: object) -> str:
        """What the agent sees, in words, for a role.

        Args:
            obs: An observation of this env.
            info: Unused.
        """
        return _SIGHTS[obs]
