"""Encodes a minigrid env's observations as flat vectors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from minigrid.core.mission import MissionSpace

from llmguide.core import InputError, Record
from llmguide.env_options import EnvOptions
from llmguide.envs.flat import Flattener
from llmguide.envs.grid.features import Layout, full_grid, push_frame
from llmguide.envs.grid.mission_text import mission_code
from llmguide.envs.grid.own_things import own_mission_code, write_own_things
from llmguide.shaping.restarts import was_reset

_OWN_PARTS = ("image", "direction", "mission")


def encoded(env: gym.Env, options: EnvOptions) -> Encoder | None:
    """None if a wrapper has left no mission's text in the observations, which are then plain."""
    as_they_are = (options.view, options.frames) == ("agent", 1)
    if as_they_are and not _has_text(env.observation_space):
        return None
    return Encoder(env, options.view, options.frames)


def _has_text(space: gym.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_text, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, MissionSpace | spaces.Text)


def _only_mission(space: gym.Space) -> str | None:
    if isinstance(space, MissionSpace) and space.ordered_placeholders is None:
        return space.mission_func()
    return None


class Encoder(gym.ObservationWrapper, RecordConstructorArgs):
    """One-hot cells, each flagged if the mission names it, with the direction and the mission."""

    def __init__(self, env: gym.Env, view: str = "agent", frames: int = 1) -> None:
        RecordConstructorArgs.__init__(self, view=view, frames=frames)
        gym.ObservationWrapper.__init__(self, env)
        space, level = env.observation_space, env.unwrapped
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        side = level.agent_view_size  # type: ignore[attr-defined]
        whole = {*_OWN_PARTS} <= {*parts} and isinstance(
            parts["mission"], MissionSpace | spaces.Text
        )
        if not whole or parts["image"].shape != (side, side, 3):
            raise InputError(
                "The encoder needs minigrid's own observations, and a wrapper has changed them. "
                'Remove it: view="full" shows the whole grid, frames= stacks observations, and the '
                "level takes agent_view_size=. Or put minigrid's ImgObsWrapper over it, and leave "
                "out view and frames."
            )
        self._only_mission = _only_mission(parts["mission"])
        added = {key: part for key, part in parts.items() if key not in (*_OWN_PARTS, "subgoal")}
        self._keys = list(added)
        self._added = Flattener(spaces.Dict(added)) if added else None
        self.layout = layout = replace(
            Layout.of(level, view, frames, "subgoal" in parts),
            added=self._added.space.shape[0] if self._added else 0,
        )
        low, high = np.zeros(layout.frame_size, np.float32), np.ones(layout.frame_size, np.float32)
        if self._added:
            low[layout.added_inputs] = np.minimum(self._added.space.low, 0)
            high[layout.added_inputs] = np.maximum(self._added.space.high, 0)
        self.observation_space = spaces.Box(np.tile(low, frames), np.tile(high, frames))
        self._obs = np.zeros(frames * layout.frame_size, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._obs[:] = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if was_reset(info):
            self._obs[:] = 0
        return self.observation(obs), reward, terminated, truncated, info

    def observation(self, observation: Any) -> np.ndarray:
        layout, channels = self.layout, self.layout.grid_shape[2]
        image = full_grid(self.unwrapped) if layout.full else observation["image"].reshape(-1, 3)
        if len(image) != layout.cells:
            raise InputError(
                "The size of this level's grid or view has changed, and observations must keep "
                'one size. Use view="agent", and keep agent_view_size fixed.'
            )
        mission = own_mission_code(observation["mission"], self._only_mission)
        direction = int(observation["direction"])
        push_frame(image, channels, direction, mission, layout.frame_size, self._obs)
        frame = self._obs[-layout.frame_size :]
        write_own_things(image, frame[: len(image) * channels].reshape(-1, channels))
        if self._added:
            frame[layout.added_inputs] = self._added({key: observation[key] for key in self._keys})
        if layout.signal:
            frame[-len(observation["subgoal"]) :] = observation["subgoal"]
        return self._obs.copy()

    def as_step(self) -> Record:
        """For a run's encoding."""
        layout = self.layout
        sizes = ("grid_shape", "cells", "full", "frames", "frame_size")
        return {
            "kind": "grid",
            **{name: getattr(layout, name) for name in sizes},
            "only_mission": self._only_mission if self._is_plain_mission() else None,
            "added": self._added and self._added.as_step(),
        }

    def _is_plain_mission(self) -> bool:
        """Not if it names a user's thing, which an exporting process may not have registered."""
        text = self._only_mission
        return text is not None and np.array_equal(own_mission_code(text, text), mission_code(text))
