"""Gradient clipping and an optimiser step, fused, on flat arrays."""

from __future__ import annotations

import numpy as np

from llmguide.training.fast.engine import Hyperparameters
from llmguide.training.fast.simd import LANES, if_less, kernel, load, repeat, sqrt, store

# The moments of a rare input decay into denormal numbers, which many CPUs handle very slowly.
_TINY = 1e-30


@kernel
def descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    moments: np.ndarray,
    live: np.ndarray,
    adam: bool,
    steps: float,
    settings: Hyperparameters,
) -> None:
    """Take step number `steps` of Adam or RMSprop, and zero `gradient`.

    Only the vectors flagged in `live` are visited. The others have never had a gradient, so
    neither rule would change them.
    """
    w, g = weights.reshape(-1, LANES), gradient.reshape(-1, LANES)
    means, squares = moments[0].reshape(-1, LANES), moments[1].reshape(-1, LANES)

    total = repeat(0)
    for i in range(len(live)):
        if live[i]:
            total = total + load(g, i, 0) * load(g, i, 0)
    lanes = np.empty((1, LANES), np.float32)
    store(lanes, 0, 0, total)
    scale = min(settings.max_grad_norm / (np.sqrt(lanes.sum()) + 1e-6), 1.0)

    rate, beta1, beta2, eps = settings.rate, settings.beta1, settings.beta2, settings.eps
    unbias = 1.0
    if adam:
        rate /= 1 - beta1**steps
        unbias = 1 / np.sqrt(1 - beta2**steps)
    for i in range(len(live)):
        if not live[i]:
            continue
        direction = load(g, i, 0) * scale
        store(g, i, 0, repeat(0))
        square = load(squares, i, 0) * beta2 + direction * direction * (1 - beta2)
        store(squares, i, 0, if_less(square, _TINY, 0, square))
        if adam:
            direction = load(means, i, 0) * beta1 + direction * (1 - beta1)
            size = if_less(direction, 0, 0 - direction, direction)
            store(means, i, 0, if_less(size, _TINY, 0, direction))
        store(w, i, 0, load(w, i, 0) - direction * rate / (sqrt(square) * unbias + eps))
