"""Gradient clipping and an optimiser step, fused, on flat arrays."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters

# The moments of a rare input decay into denormal numbers, which many CPUs handle very slowly.
_TINY, _ZERO = np.float32(1e-30), np.float32(0)


@kernel
def descend(
    memory: np.ndarray,
    spans: np.ndarray,
    adam: bool,
    steps: float,
    settings: Hyperparameters[float],
) -> None:
    """Take step number `steps` of Adam or RMSprop, and zero the gradient.

    The rows of `memory` are the weights, the two moments and the gradient. Only the (start, end)
    `spans` of them are visited. The rest has never had a gradient, so neither rule would change it.
    The spans are unsigned, since an index that might be negative stops the loop from vectorising.
    """
    weights, means, squares, gradient = memory[0], memory[1], memory[2], memory[3]
    norm = np.sqrt(np.dot(gradient, gradient))
    scale = np.float32(min(settings.max_grad_norm / (norm + 1e-6), 1.0))

    rate = np.float32(settings.rate / (1 - settings.beta1**steps) if adam else settings.rate)
    unbias = np.float32(1 / np.sqrt(1 - settings.beta2**steps) if adam else 1)
    beta1, gain1 = np.float32(settings.beta1), np.float32(1 - settings.beta1)
    beta2, gain2 = np.float32(settings.beta2), np.float32(1 - settings.beta2)
    eps = np.float32(settings.eps)
    for start, end in spans:
        for i in range(start, end):
            direction = gradient[i] * scale
            gradient[i] = 0
            square = squares[i] * beta2 + direction * direction * gain2
            squares[i] = _ZERO if square < _TINY else square
            if adam:
                direction = means[i] * beta1 + direction * gain1
                means[i] = _ZERO if abs(direction) < _TINY else direction
            weights[i] -= direction * rate / (np.sqrt(square) * unbias + eps)
