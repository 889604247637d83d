"""A features extractor for Crafter's picture. Saved models name it here, so it must not move."""

from __future__ import annotations

from typing import cast

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional

from llmguide.core import InputError

_SIDE, _TILE, _COLUMNS, _VIEW_ROWS, _ITEM_ROWS = 64, 7, 9, 7, 2
_MIDDLE, _SPREAD = 90.0, 85.0
"""A byte is measured from the first, in units of the second."""
_COLOUR, _FADING, _ITEMS = 0.15, 0.7, 0.4
"""The scales of a tile's mean colour, of a cell for each step further away, and of the items."""


class TileCNN(BaseFeaturesExtractor):
    """Features of a 64×64 picture that is 9×9 tiles of 7×7 pixels, as Crafter's is.

    One convolution embeds each tile of the view, another each of the two rows of the inventory, and
    a dense layer reads them all. It takes the bytes as they are, which spares a pass over them. So
    give "CnnPolicy" `normalize_images=False` beside this class in `policy_kwargs`.

    Args:
        observation_space: The space of the pictures, with channels first. SB3 passes it.
        features_dim: The number of features that it gives.
        cell_features: The number of them for each tile of the view.
        item_features: The number of them for each tile of the inventory.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        features_dim: int = 256,
        cell_features: int = 16,
        item_features: int = 8,
    ) -> None:
        shape = observation_space.shape or ()
        if shape[1:] != (_SIDE, _SIDE):
            raise InputError(f"TileCNN needs pictures of shape (channels, 64, 64), not {shape}.")
        if min(sizes := (features_dim, cell_features, item_features)) < 1:
            raise InputError(f"TileCNN's numbers of features must be positive, not {sizes}.")
        super().__init__(observation_space, features_dim)
        self.cells = nn.Conv2d(shape[0], cell_features, _TILE, _TILE)
        self.items = nn.Conv2d(shape[0], item_features, _TILE, _TILE)
        inputs = _COLUMNS * (_VIEW_ROWS * cell_features + _ITEM_ROWS * item_features)
        self.output = nn.Linear(inputs, features_dim)

    def forward(self, pictures: Tensor) -> Tensor:
        # To embed two rows in vain costs less than to copy the other seven.
        cells = _embedded(self.cells, pictures)[:, :, :_VIEW_ROWS] * _nearness(pictures.device)
        items = _embedded(self.items, pictures[:, :, _VIEW_ROWS * _TILE :]) * _ITEMS
        features = self.output(torch.cat([cells.flatten(1), items.flatten(1)], 1))
        return functional.layer_norm(features, features.shape[1:]).relu()


def _embedded(layer: nn.Conv2d, pictures: Tensor) -> Tensor:
    """The pixels are centred and scaled through the weights, which are far fewer.

    A tile's mean colour is scaled down, since it would drown the texture that tells tiles apart.
    """
    weights = (layer.weight - (1 - _COLOUR) * layer.weight.mean((2, 3), keepdim=True)) / _SPREAD
    bias = cast(Tensor, layer.bias) - _MIDDLE * weights.sum((1, 2, 3))
    return functional.conv2d(pictures, weights, bias, _TILE).relu()


def _nearness(device: torch.device) -> Tensor:
    """Near cells matter most, and this lets them be learned first.

    It is no buffer, since a policy that has any is left to SB3's own, slower update.
    """
    down, across = (
        torch.arange(-(count // 2), count // 2 + 1, device=device).abs()
        for count in (_VIEW_ROWS, _COLUMNS)
    )
    return _FADING ** (down[:, None] + across - 1).clamp(min=0)


def policy_arguments(pictures: spaces.Space) -> dict[str, object]:
    """For "CnnPolicy". There are none if a wrapper has changed the picture's size."""
    if sorted(pictures.shape or ())[1:] != [_SIDE, _SIDE]:
        return {}
    return {"features_extractor_class": TileCNN, "normalize_images": False, "net_arch": []}
