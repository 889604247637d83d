"""Crafter in the game's own textures."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.core import Potential, Problem
from llmguide.display.pictures import FRAME_SIDE, Pictures, heat_on_map
from llmguide.envs.crafter.env import CrafterEnv
from llmguide.envs.crafter.pixels import map_picture
from llmguide.shaping.crafter.potential import CrafterPotential


class CrafterPictures(Pictures):
    def camera(self, env: gym.Env) -> Callable[[], np.ndarray]:
        return lambda: cast(CrafterEnv, env.unwrapped).picture(FRAME_SIDE // 3)

    def mission(self, env: gym.Env, problem: Problem) -> str:
        return (cast(CrafterProblem, problem).goal or "every achievement").replace("_", " ")

    def heat_figure(self, potential: Potential) -> Figure:
        own = cast(CrafterPotential, potential)
        values = own.landscape()
        reach = len(values) // 2
        return heat_on_map(values, map_picture(own.state[0], reach), (reach, reach))
