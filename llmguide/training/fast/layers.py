"""Forward and backward passes of an MLP, whose first layer may read sparse inputs.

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
def tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, to float32's precision. Unlike `np.tanh`, it vectorises."""
    x = -_TANH_IS_ONE if x < -_TANH_IS_ONE else _TANH_IS_ONE if x > _TANH_IS_ONE else x
    above = below = _ZERO
    for i in range(len(_TANH_ABOVE)):
        above = above * (x * x) + _TANH_ABOVE[i]
        below = below * (x * x) + _TANH_BELOW[i]
    y = x * above / below
    return -_ONE if y < -_ONE else _ONE if y > _ONE else y


@kernel
def matrix_of(flat: np.ndarray, layer: np.ndarray) -> np.ndarray:
    offset, height, width = layer[0], layer[1] + 1, layer[2]
    return flat[offset : offset + height * width].reshape(height, width)


@kernel
def _biased(out: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    for n in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[n, j] += matrix[-1, j]
    return out


@kernel
def _bias_gradient(delta: np.ndarray, change: np.ndarray) -> None:
    for n in range(delta.shape[0]):
        for j in range(delta.shape[1]):
            change[-1, j] += delta[n, j]


@kernel
def sparse_layer(matrix: np.ndarray, rows: Rows, picks: np.ndarray) -> np.ndarray:
    starts, columns, entries = rows
    out = np.zeros((len(picks), matrix.shape[1]), np.float32)
    for n, pick in enumerate(picks):
        for at in range(starts[pick], starts[pick + 1]):
            column, entry = columns[at], entries[at]
            for j in range(matrix.shape[1]):
                out[n, j] += entry * matrix[column, j]
    return _biased(out, matrix)


@kernel
def sparse_gradient(rows: Rows, picks: np.ndarray, delta: np.ndarray, change: np.ndarray) -> None:
    starts, columns, entries = rows
    _bias_gradient(delta, change)
    for n, pick in enumerate(picks):
        for at in range(starts[pick], starts[pick + 1]):
            column, entry = columns[at], entries[at]
            for j in range(delta.shape[1]):
                change[column, j] += entry * delta[n, j]


@kernel
def dense_layer(matrix: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return _biased(np.dot(inputs, matrix[:-1]), matrix)


@kernel
def dense_gradient(inputs: np.ndarray, delta: np.ndarray, change: np.ndarray) -> None:
    _bias_gradient(delta, change)
    np.dot(inputs.T, delta, change[:-1])


@kernel
def activate(out: np.ndarray, relu: bool) -> None:
    hidden = out.reshape(-1)
    for j in range(len(hidden)):
        hidden[j] = (_ZERO if hidden[j] < 0 else hidden[j]) if relu else tanh(hidden[j])


@kernel
def through_activation(delta: np.ndarray, out: np.ndarray, relu: bool) -> None:
    slopes, y = delta.reshape(-1), out.reshape(-1)
    for j in range(len(y)):
        slopes[j] *= np.float32(y[j] > 0) if relu else _ONE - y[j] * y[j]


@kernel
def forward(
    weights: np.ndarray, layers: np.ndarray, relu: bool, first: np.ndarray
) -> list[np.ndarray]:
    """Each layer's output, from the `first` one's. Hidden layers use ReLU or tanh."""
    outputs = [first]
    for i in range(1, len(layers)):
        activate(outputs[-1], relu)
        outputs.append(dense_layer(matrix_of(weights, layers[i]), outputs[-1]))
    return outputs


@kernel
def backward(
    weights: np.ndarray,
    layers: np.ndarray,
    relu: bool,
    outputs: list[np.ndarray],
    delta: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    """From the last output's gradient to the first's. It fills the later layers' `gradient`."""
    for i in range(len(layers) - 1, 0, -1):
        dense_gradient(outputs[i - 1], delta, matrix_of(gradient, layers[i]))
        delta = np.dot(delta, matrix_of(weights, layers[i])[:-1].T)
        through_activation(delta, outputs[i - 1], relu)
    return delta
