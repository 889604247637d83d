"""A caption for MiniGrid's Memory level, and a form of it with no need to turn back."""

from typing import Any

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.envs import MemoryEnv


class CueInView(MemoryEnv):
    def __init__(self) -> None:
        super().__init__(size=7, max_steps=50)

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self.agent_pos = (1, height // 2)


def nearest(obs: Any, info: Any) -> str:
    """The built-in caption lists all that is in view, which here is a key and a ball alike."""
    kinds = obs["image"][..., 0]
    things = [
        (abs(x - 3) + 6 - y, x, name)
        for name in ("key", "ball")
        for x, y in np.argwhere(kinds == OBJECT_TO_IDX[name]).tolist()
    ]
    return min(things)[2] if things and min(things)[0] <= 3 else "nothing"
