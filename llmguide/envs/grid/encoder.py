"""Encodes a minigrid env's observations as flat vectors."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from llmguide.abstractions.grid.world import AGENT, EMPTY
from llmguide.core import InputError
from llmguide.envs.grid.features import Layout, push_frame
from llmguide.envs.grid.mission_text import mission_code


class Encoder(gym.ObservationWrapper, RecordConstructorArgs):
    """One-hot cells, each flagged if the mission names it, with the direction and the mission."""

    def __init__(self, env: gym.Env, view: str = "agent", frames: int = 1) -> None:
        RecordConstructorArgs.__init__(self, view=view, frames=frames)
        gym.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        parts = space.spaces if isinstance(space, gym.spaces.Dict) else {}
        self.layout = Layout.of(env.unwrapped, view, frames, "subgoal" in parts)
        side = env.unwrapped.agent_view_size  # type: ignore[attr-defined]
        whole = {"image", "direction", "mission"} <= set(parts)
        if not whole or parts["image"].shape != (side, side, 3):
            raise InputError(
                f"The encoder needs minigrid's own observations, not {space}. Remove the wrapper "
                "that changes them, or use llmguide.wrap with an encoder of your own."
            )
        self.observation_space = self.layout.space()
        self._obs = np.zeros(self.layout.frames * self.layout.frame_size, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._obs[:] = 0
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> np.ndarray:
        layout = self.layout
        image = self._full_grid() if layout.full else observation["image"].reshape(-1, 3)
        mission, direction = mission_code(observation["mission"]), int(observation["direction"])
        push_frame(image, layout.grid_shape[2], direction, mission, layout.frame_size, self._obs)
        if layout.signal:
            self._obs[-len(observation["subgoal"]) :] = observation["subgoal"]
        return self._obs.copy()

    def _full_grid(self) -> np.ndarray:
        level: Any = self.env.unwrapped
        grid = level.grid.encode()
        grid[tuple(level.agent_pos)] = AGENT, 0, level.agent_dir
        held = level.carrying.encode() if level.carrying else (EMPTY, 0, 0)
        return np.vstack([grid.reshape(-1, 3), np.array(held, np.uint8)])
