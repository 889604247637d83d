"""The flat observation vector, as both the wrapper and the compiled env write it.

A frame is the grid as (x, y, channel), then the held object's channels if the grid is the full
one, the direction, the mission, whatever a user has added to the observation, and the sub-goal if
asked for. The newest frame comes last.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.world import AGENT, COLOURS, DOOR, EMPTY, GOAL, MAX_CLAUSES, UNSEEN
from llmguide.abstractions.jit import kernel
from llmguide.envs.grid.mission_text import MATCHES_SIZE, MISSION_SIZE
from llmguide.shaping.potentials import SIGNAL_SIZE

COLOUR_CHANNEL = 11  # After empty, wall, floor, three doors, key, ball, box, goal and lava.
MATCH_CHANNEL = COLOUR_CHANNEL + len(COLOURS)
VIEW_CHANNELS = MATCH_CHANNEL + MAX_CLAUSES + 1
"""Of a cell in the agent's view. The full grid has four more, for the agent and its direction."""


@dataclass(frozen=True)
class Layout:
    grid_shape: tuple[int, int, int]
    full: bool
    frames: int
    signal: bool
    added: int = 0

    @classmethod
    def of(cls, level: MiniGridEnv, view: str, frames: int, signal: bool) -> Layout:
        side = level.agent_view_size
        if view == "full":
            return cls((level.width, level.height, VIEW_CHANNELS + 4), True, frames, signal)
        return cls((side, side, VIEW_CHANNELS), False, frames, signal)

    @property
    def cells(self) -> int:
        return self.grid_shape[0] * self.grid_shape[1] + self.full

    @property
    def added_inputs(self) -> slice:
        start = self.cells * self.grid_shape[2] + 4 + MISSION_SIZE
        return slice(start, start + self.added)

    @cached_property
    def frame_size(self) -> int:
        return self.added_inputs.stop + self.signal * SIGNAL_SIZE

    def space(self) -> spaces.Box:
        return spaces.Box(0, 1, (self.frames * self.frame_size,), np.float32)

    def is_one_view(self, space: spaces.Space) -> bool:
        """Whether observations of `space` are the agent's latest view, as this lays it out."""
        whole = not self.full and space.shape == (self.frame_size,)
        return whole and starts_with_a_view(space, self.grid_shape[0])


def starts_with_a_view(space: spaces.Space, side: int) -> bool:
    """Whether it has room for one and for a mission, with flags that nothing has rescaled."""
    size = side**2 * VIEW_CHANNELS + 4 + MISSION_SIZE
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.shape[0] >= size):
        return False
    return bool((space.low[:size] == 0).all() and (space.high[:size] == 1).all())


def full_grid(level: MiniGridEnv) -> np.ndarray:
    """A row of type, colour and state for each cell, and a last for what is held."""
    grid = level.grid.encode()
    grid[tuple(level.agent_pos)] = AGENT, 0, level.agent_dir
    held = level.carrying.encode() if level.carrying else (EMPTY, 0, 0)
    return np.vstack([grid.reshape(-1, 3), np.array(held, np.uint8)])


@kernel
def push_frame(
    image: np.ndarray,
    channels: int,
    direction: int,
    mission: np.ndarray,
    frame_size: int,
    obs: np.ndarray,
) -> None:
    """Move the frames of `obs` up by one, and write the last but for its sub-goal."""
    start = len(obs) - frame_size
    for index in range(start):
        obs[index] = obs[index + frame_size]
    frame = obs[start:]
    frame[:] = 0
    for cell in range(len(image)):
        kind, colour, state = image[cell, 0], image[cell, 1], image[cell, 2]
        first = cell * channels
        if kind == AGENT and channels > VIEW_CHANNELS:
            frame[first + VIEW_CHANNELS + (state & 3)] = 1
        if kind == UNSEEN or kind >= AGENT:
            continue
        frame[first + kind - 1 + (min(state, 2) if kind == DOOR else 2 if kind > DOOR else 0)] = 1
        if DOOR <= kind <= GOAL and colour < len(COLOURS):
            frame[first + COLOUR_CHANNEL + colour] = 1
            matches = mission[kind * len(COLOURS) + colour]
            for bit in range(MAX_CLAUSES + 1):
                frame[first + MATCH_CHANNEL + bit] = (matches >> bit) & 1
    rest = frame[len(image) * channels :]
    rest[direction & 3] = 1
    for index in range(MISSION_SIZE):
        rest[4 + index] = mission[MATCHES_SIZE + index]
