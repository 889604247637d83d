"""A small convolutional features extractor for flat grid observations."""

from __future__ import annotations

import math

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from llmguide.core import InputError

_CELL_FEATURES = 16
_CHANNELS = 32
_LAST_SIDE = 4


class GridCNN(BaseFeaturesExtractor):
    """Features of `frames` blocks, each a (width, height, channels) grid and then other entries.

    Each cell is embedded together with the other entries, so that a filter can look for what the
    mission names. 3×3 convolutions then halve the grid until no side is above four. Pass the class
    to "MlpPolicy" as `features_extractor_class` in `policy_kwargs`.

    Args:
        observation_space: The space of the flat observations. SB3 passes it.
        grid_shape: The width, height and channels of the grid that each block starts with.
        frames: The number of blocks, one for each stacked observation.
        features_dim: The number of features that it gives.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        grid_shape: tuple[int, int, int],
        frames: int = 1,
        features_dim: int = 128,
    ) -> None:
        if len(grid_shape) != 3 or min(*grid_shape, frames, features_dim) < 1:
            raise InputError(
                "GridCNN needs a grid_shape of three positive sizes, and positive frames and "
                f"features_dim, not {grid_shape}, {frames} and {features_dim}."
            )
        shape = observation_space.shape or ()
        if len(shape) != 1 or shape[0] % frames or shape[0] < frames * math.prod(grid_shape):
            raise InputError(
                f"Observations of shape {shape} are not a flat vector of {frames} equal blocks "
                f"that each start with a {grid_shape} grid. Check grid_shape and frames."
            )
        super().__init__(observation_space, features_dim)
        self.grid_shape, self.frames = tuple(grid_shape), frames
        width, height, channels = grid_shape
        extras = shape[0] - frames * math.prod(grid_shape)

        self.cells = nn.Linear(frames * channels, _CELL_FEATURES)
        self.context = nn.Linear(extras, _CELL_FEATURES, bias=False) if extras else None
        self.convolutions = nn.Sequential(
            nn.ReLU(), nn.Conv2d(_CELL_FEATURES, _CHANNELS, 3, padding=1), nn.ReLU()
        )
        while max(width, height) > _LAST_SIDE:
            self.convolutions.append(nn.Conv2d(_CHANNELS, _CHANNELS, 3, stride=2, padding=1))
            self.convolutions.append(nn.ReLU())
            width, height = math.ceil(width / 2), math.ceil(height / 2)
        self.output = nn.Linear(_CHANNELS * width * height + extras, features_dim)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        blocks = observations.unflatten(1, (self.frames, -1))
        size = math.prod(self.grid_shape)
        grids = blocks[..., :size].unflatten(2, self.grid_shape)
        extras = blocks[..., size:].flatten(1)
        cells = self.cells(grids.movedim(1, 3).flatten(3))
        if self.context is not None:
            cells = cells + self.context(extras)[:, None, None]
        maps = self.convolutions(cells.movedim(3, 1))
        return self.output(torch.cat([maps.movedim(1, 3).flatten(1), extras], 1)).relu()
