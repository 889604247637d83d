"""Forward and backward passes of one MLP over sparse inputs.

All weights lie in one flat array. A layer is a matrix with a row per input and a last row for the
bias, so a non-zero input touches one contiguous row. `layers` has a row for each layer: its offset
in the flat array, its number of inputs and its number of outputs.

The loops are written out, since numba's array expressions allocate and are slow to compile.
"""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.sparse import Rows

# Python's own numbers would turn the arithmetic into float64.
_ZERO, _ONE, _TANH_IS_ONE = np.float32(0), np.float32(1), np.float32(9)


def _tanh_fraction(depth: int) -> tuple[tuple[np.float32, ...], ...]:
    """P and Q, highest power first, of x·P(x²)/Q(x²) = x/(1 + x²/(3 + x²/(5 + ...)))."""
    square = np.polynomial.Polynomial([0, 1])
    above, below = square**0, (2 * depth - 1) * square**0
    for odd in range(2 * depth - 3, 0, -2):
        above, below = below, odd * below + square * above
    scaled = ((part.coef[::-1] / below.coef[0]).astype(np.float32) for part in (above, below))
    return tuple(map(tuple, scaled))


_TANH_ABOVE, _TANH_BELOW = _tanh_fraction(15)


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, to float32's precision. Unlike `np.tanh`, it vectorises."""
    x = -_TANH_IS_ONE if x < -_TANH_IS_ONE else _TANH_IS_ONE if x > _TANH_IS_ONE else x
    above = below = _ZERO
    for i in range(len(_TANH_ABOVE)):
        above = above * (x * x) + _TANH_ABOVE[i]
        below = below * (x * x) + _TANH_BELOW[i]
    y = x * above / below
    return -_ONE if y < -_ONE else _ONE if y > _ONE else y


@kernel
def _matrix(flat: np.ndarray, layers: np.ndarray, i: int) -> np.ndarray:
    offset, height, width = layers[i, 0], layers[i, 1] + 1, layers[i, 2]
    return flat[offset : offset + height * width].reshape(height, width)


@kernel
def forward(
    weights: np.ndarray, layers: np.ndarray, relu: bool, rows: Rows, picks: np.ndarray
) -> list[np.ndarray]:
    """Each layer's output for the rows at `picks`. Hidden layers use ReLU or tanh."""
    starts, columns, entries = rows
    outputs: list[np.ndarray] = []
    for i in range(len(layers)):
        matrix = _matrix(weights, layers, i)
        width = matrix.shape[1]
        out = np.zeros((len(picks), width), np.float32)
        if i == 0:
            for n, pick in enumerate(picks):
                for at in range(starts[pick], starts[pick + 1]):
                    column, entry = columns[at], entries[at]
                    for j in range(width):
                        out[n, j] += entry * matrix[column, j]
        else:
            hidden = outputs[i - 1].reshape(-1)
            for j in range(len(hidden)):
                hidden[j] = (_ZERO if hidden[j] < 0 else hidden[j]) if relu else _tanh(hidden[j])
            np.dot(outputs[i - 1], matrix[:-1], out)
        for n in range(len(picks)):
            for j in range(width):
                out[n, j] += matrix[-1, j]
        outputs.append(out)
    return outputs


@kernel
def backward(
    weights: np.ndarray,
    layers: np.ndarray,
    relu: bool,
    rows: Rows,
    picks: np.ndarray,
    outputs: list[np.ndarray],
    delta: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`, which is zero so far, from `delta`, the gradient of the last output."""
    for i in range(len(layers) - 1, -1, -1):
        change = _matrix(gradient, layers, i)
        for n in range(len(picks)):
            for j in range(delta.shape[1]):
                change[-1, j] += delta[n, j]
        if i > 0:
            hidden = outputs[i - 1]
            np.dot(hidden.T, delta, change[:-1])
            earlier = np.empty(hidden.shape, np.float32)
            delta = np.dot(delta, _matrix(weights, layers, i)[:-1].T, earlier)
            slopes, y = delta.reshape(-1), hidden.reshape(-1)
            for j in range(len(y)):
                slopes[j] *= np.float32(y[j] > 0) if relu else _ONE - y[j] * y[j]

    starts, columns, entries = rows
    for n, pick in enumerate(picks):
        for at in range(starts[pick], starts[pick + 1]):
            column, entry = columns[at], entries[at]
            for j in range(delta.shape[1]):
                change[column, j] += entry * delta[n, j]
