"""Forward and backward passes of one MLP over sparse inputs.

All weights lie in one flat array. A layer is a matrix with a row per input and a last row for the
bias, so a non-zero input touches one contiguous row. Widths are padded to whole vectors with
zeros, which stay zero under training. A row of `layers` is (offset, inputs, padded outputs,
outputs). `outputs[i]` and `deltas[i]` hold layer i's output and its gradient for up to `CHUNK`
samples.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.training.fast.simd import LANES, if_less, kernel, load, repeat, store
from llmguide.training.fast.sparse import Rows

CHUNK = 256


def _tanh_fraction(depth: int) -> tuple[tuple[float, ...], ...]:
    """P and Q, highest power first, of x·P(x²)/Q(x²) = x/(1 + x²/(3 + x²/(5 + ...)))."""
    square = np.polynomial.Polynomial([0, 1])
    above, below = square**0, (2 * depth - 1) * square**0
    for odd in range(2 * depth - 3, 0, -2):
        above, below = below, odd * below + square * above
    return tuple(tuple((part.coef[::-1] / below.coef[0]).tolist()) for part in (above, below))


_TANH_ABOVE, _TANH_BELOW = _tanh_fraction(15)
_TANH_IS_ONE = 9.0


@kernel
def _tanh(x: Any) -> Any:
    """tanh to float32's precision, by Lambert's continued fraction."""
    x = if_less(x, -_TANH_IS_ONE, -_TANH_IS_ONE, if_less(_TANH_IS_ONE, x, _TANH_IS_ONE, x))
    square = x * x
    above, below = repeat(_TANH_ABOVE[0]), repeat(_TANH_BELOW[0])
    for i in range(1, len(_TANH_ABOVE)):
        above = above * square + _TANH_ABOVE[i]
        below = below * square + _TANH_BELOW[i]
    y = x * above / below
    return if_less(y, -1, -1, if_less(1, y, 1, y))


@kernel
def _matrix(flat: np.ndarray, layers: np.ndarray, i: int) -> np.ndarray:
    offset, height, width = layers[i, 0], layers[i, 1] + 1, layers[i, 2]
    return flat[offset : offset + height * width].reshape(height, width)


@kernel
def _add_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, m: int, k: int) -> None:
    """`out[:m] += a[:m, :k] @ b[:k]` in the columns that both have; m is rounded up to fours."""
    for j in range(0, min(b.shape[1], out.shape[1]), LANES):
        for four in range((m + 3) // 4):
            i = 4 * four
            sum0, sum1 = load(out, i, j), load(out, i + 1, j)
            sum2, sum3 = load(out, i + 2, j), load(out, i + 3, j)
            for inner in range(k):
                row = load(b, inner, j)
                sum0 = sum0 + row * a[i, inner]
                sum1 = sum1 + row * a[i + 1, inner]
                sum2 = sum2 + row * a[i + 2, inner]
                sum3 = sum3 + row * a[i + 3, inner]
            store(out, i, j, sum0)
            store(out, i + 1, j, sum1)
            store(out, i + 2, j, sum2)
            store(out, i + 3, j, sum3)


@kernel
def forward(
    weights: np.ndarray,
    layers: np.ndarray,
    relu: bool,
    rows: Rows,
    picks: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """The last layer's output for the rows at `picks`. Hidden layers use ReLU or tanh."""
    starts, columns, entries = rows
    matrix, out = _matrix(weights, layers, 0), outputs[0]
    bias = len(matrix) - 1
    for j in range(0, matrix.shape[1], 2 * LANES):
        for n in range(len(picks)):
            left, right = load(matrix, bias, j), load(matrix, bias, j + LANES)
            for at in range(np.uint64(starts[picks[n]]), np.uint64(starts[picks[n] + 1])):
                left = left + load(matrix, columns[at], j) * entries[at]
                right = right + load(matrix, columns[at], j + LANES) * entries[at]
            store(out, n, j, left)
            store(out, n, j + LANES, right)

    for i in range(1, len(layers)):
        matrix, hidden, out = _matrix(weights, layers, i), outputs[i - 1], outputs[i]
        bias = len(matrix) - 1
        for n in range(len(picks)):
            for j in range(0, bias, LANES):
                x = load(hidden, n, j)
                store(hidden, n, j, if_less(x, 0, 0, x) if relu else _tanh(x))
            for j in range(0, matrix.shape[1], LANES):
                store(out, n, j, load(matrix, bias, j))
        _add_product(hidden, matrix, out, len(picks), bias)
    return out


@kernel
def backward(
    weights: np.ndarray,
    layers: np.ndarray,
    relu: bool,
    rows: Rows,
    picks: np.ndarray,
    outputs: np.ndarray,
    deltas: np.ndarray,
    gradient: np.ndarray,
    live: np.ndarray,
) -> None:
    """Add to `gradient`, given the last layer's delta, and flag in `live` the vectors reached."""
    for i in range(len(layers) - 1, -1, -1):
        change, delta = _matrix(gradient, layers, i), deltas[i]
        bias = len(change) - 1
        for j in range(0, change.shape[1], LANES):
            total = load(change, bias, j)
            for n in range(len(picks)):
                total = total + load(delta, n, j)
            store(change, bias, j, total)
        if i == 0:
            break

        matrix, hidden, earlier = _matrix(weights, layers, i), outputs[i - 1], deltas[i - 1]
        _add_product(hidden.T, delta, change, bias, len(picks))
        transposed = np.empty((layers[i, 3], bias), np.float32)
        for j in range(layers[i, 3]):
            for k in range(bias):
                transposed[j, k] = matrix[k, j]
        for n in range(len(picks)):
            for j in range(0, bias, LANES):
                store(earlier, n, j, repeat(0))
        _add_product(delta, transposed, earlier, len(picks), len(transposed))
        for n in range(len(picks)):
            for j in range(0, bias, LANES):
                y, d = load(hidden, n, j), load(earlier, n, j)
                store(earlier, n, j, if_less(0, y, d, 0) if relu else d * (1 - y * y))

    starts, columns, entries = rows
    width = change.shape[1]
    for j in range(0, width, 2 * LANES):
        first, per_row = np.uint64((layers[0, 0] + j) // LANES), np.uint64(width // LANES)
        for n in range(len(picks)):
            left, right = load(delta, n, j), load(delta, n, j + LANES)
            for at in range(np.uint64(starts[picks[n]]), np.uint64(starts[picks[n] + 1])):
                row, entry = columns[at], entries[at]
                store(change, row, j, load(change, row, j) + left * entry)
                store(change, row, j + LANES, load(change, row, j + LANES) + right * entry)
                live[first + row * per_row] = True
                live[first + row * per_row + np.uint64(1)] = True
