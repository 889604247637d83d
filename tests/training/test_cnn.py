import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from llmguide.core import InputError
from llmguide.training.cnn import GridCNN


def flat(size):
    return spaces.Box(0, 1, (size,), np.float32)


@pytest.mark.parametrize(
    ("grid", "frames", "extras"),
    [((7, 7, 22), 1, 142), ((3, 3, 22), 4, 5), ((25, 25, 22), 1, 9), ((11, 6, 2), 2, 0)],
)
def test_every_entry_reaches_the_features(grid, frames, extras):
    torch.manual_seed(0)
    size = frames * (math.prod(grid) + extras)
    network = GridCNN(flat(size), grid, frames, features_dim=40)
    obs = torch.rand(3, size, requires_grad=True)
    features = network(obs)
    assert features.shape == (3, 40)
    features[1].sum().backward()
    assert obs.grad[1].all()
    assert not obs.grad[[0, 2]].any()
    assert sum(p.numel() for p in network.parameters()) < 100_000


def test_an_entry_belongs_to_its_own_cell_and_frame():
    network = GridCNN(flat(2 * (5 * 4 * 3 + 6)), (5, 4, 3), frames=2)
    seen = {}
    network.cells.register_forward_pre_hook(lambda _, args: seen.update(cells=args[0]))
    network.context.register_forward_pre_hook(lambda _, args: seen.update(extras=args[0]))
    grids, extras = torch.zeros(2, 5, 4, 3), torch.arange(12.0).view(2, 6)
    grids[1, 4, 2, 1] = 1
    network(torch.cat([grids.flatten(1), extras], 1).view(1, -1))
    assert seen["cells"].nonzero().tolist() == [[0, 4, 2, 3 + 1]]
    assert seen["extras"].tolist() == [list(range(12))]


@pytest.mark.parametrize(
    ("space", "grid", "frames"),
    [
        (flat(100), (7, 7, 3), 1),
        (flat(301), (7, 7, 3), 2),
        (flat(300), (7, 7), 1),
        (flat(300), (7, 7, 3), 0),
        (spaces.Box(0, 1, (7, 7, 3)), (7, 7, 3), 1),
    ],
)
def test_a_layout_that_does_not_fit_is_refused(space, grid, frames):
    with pytest.raises(InputError, match="grid_shape"):
        GridCNN(space, grid, frames)
