"""The steps of an encoding on a grid. They call the code that training used, with no compiler."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from llmguide.abstractions.grid.world import COLOURS, DOOR, GOAL, MAX_CLAUSES
from llmguide.core import InputError, Record
from llmguide.envs.grid.features import MATCH_CHANNEL, VIEW_CHANNELS, full_grid, push_frame
from llmguide.envs.grid.mission_text import MATCHES_SIZE, MISSION_SIZE
from llmguide.envs.grid.own_things import own_mission_code, write_own_things
from llmguide.export.steps import Flatten, Step
from llmguide.training.grid.cues import MOST_CUES, write_inputs
from llmguide.training.grid.notes import NOTES


class GridFrames(Step):
    """It gives what `Encoder` does. Each kind of cell is worked out once, and then looked up."""

    def __init__(self, record: Record) -> None:
        self.record, self._level = record, None
        self._added = record["added"] and Flatten(record["added"])
        self._obs = np.zeros((record["frames"], record["frame_size"]), np.float32)
        self._cells = lru_cache(64)(lambda mission: _Cells(mission, record))

    def reset(self, env: Any) -> None:
        self._obs[:] = 0
        self._level = self._level if env is None else env.unwrapped

    def __call__(self, obs: Any) -> np.ndarray:
        if self.record["full"] and self._level is None:
            raise InputError(
                'This policy learned with view="full", so it reads the whole grid, which is not in '
                "the observation. Call reset(env) at the start of each episode."
            )
        image = full_grid(self._level) if self.record["full"] else obs["image"].reshape(-1, 3)
        if len(image) != self.record["cells"]:
            raise ValueError(f"it has {len(image)} cells, not {self.record['cells']}")
        cells, frames = self._cells(obs["mission"]), self._obs
        rows = b"".join(map(cells.__getitem__, (image @ _PLACES).tolist()))
        parts = [np.frombuffer(rows + cells.rest[obs["direction"] & 3], np.uint8)]
        if len(frames) > 1:
            frames[:-1] = frames[1:].copy()
        frames[-1] = np.concatenate([*parts, self._added(obs)]) if self._added else parts[0]
        return frames.ravel()


_PLACES = np.array([1 << 16, 1 << 8, 1])


class _Cells(dict[int, bytes]):
    """For one mission: each cell's inputs by its code, and for each direction those that follow."""

    def __init__(self, mission: str, record: Record) -> None:
        self._code = own_mission_code(mission, record["only_mission"])
        self._channels, features = record["grid_shape"][2], self._code[MATCHES_SIZE:].tobytes()
        self.rest = [bytes(way == n for n in range(4)) + features for way in range(4)]

    def __missing__(self, code: int) -> bytes:
        kind, colour = code >> 16, code >> 8 & 255
        inputs = _plain_inputs(kind, colour, code & 255, self._channels)
        if DOOR <= kind <= GOAL and colour < len(COLOURS):
            matches = int(self._code[kind * len(COLOURS) + colour])
            flags = bytes(matches >> bit & 1 for bit in range(MAX_CLAUSES + 1))
            inputs = inputs[:MATCH_CHANNEL] + flags + inputs[VIEW_CHANNELS:]
        self[code] = inputs
        return inputs


@lru_cache(4096)
def _plain_inputs(kind: int, colour: int, state: int, channels: int) -> bytes:
    """Of a cell that no mission names."""
    image, size = np.array([[kind, colour, state]]), channels + 4 + MISSION_SIZE
    frame, no_mission = np.zeros(size, np.float32), np.zeros(MATCHES_SIZE + MISSION_SIZE, np.uint8)
    push_frame(image, channels, 0, no_mission, size, frame)
    write_own_things(image, frame[None, :channels])
    return frame[:channels].astype(np.uint8).tobytes()


class Cues(Step):
    """The observation, and then the cues that the policy with memory reads off its notes."""

    def __init__(self, record: Record) -> None:
        self.record, self._notes = record, np.zeros((1, NOTES), np.float32)

    def reset(self, env: Any) -> None:
        self._notes[:] = 0

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        room = len(obs) + MOST_CUES
        starts, columns, entries = np.zeros(2, np.int64), np.empty(room, np.uint32), np.empty(room)
        write_inputs(
            obs[None], self._notes, self.record["view_size"], (starts, columns, entries), 0
        )
        return np.bincount(columns[: starts[1]], entries[: starts[1]], self.record["size"])
