"""The forward and backward passes of `GridMemoryPolicy`, over rows that are ordered by step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.layers import (
    activate,
    backward,
    dense_gradient,
    dense_layer,
    forward,
    matrix_of,
    sparse_gradient,
    sparse_layer,
    tanh,
    through_activation,
)
from llmguide.training.fast.loss_kernels import Targets, losses
from llmguide.training.fast.sparse import Rows

_HALF, _ONE = np.float32(0.5), np.float32(1)


class Network(NamedTuple):
    """`trunk` has the first layer, and the GRU's layers for its input and for its own units."""

    weights: np.ndarray
    trunk: np.ndarray
    actor: np.ndarray
    critic: np.ndarray
    relu: bool


class _Pass(NamedTuple):
    """By row. The GRU's `gates` are reset, update and new, and `echo` is its own part of them."""

    seen: np.ndarray
    before: np.ndarray
    gates: np.ndarray
    echo: np.ndarray
    features: np.ndarray


@kernel
def _trunk(
    net: Network, rows: Rows, picks: np.ndarray, units: np.ndarray, fresh: np.ndarray
) -> _Pass:
    """It moves `units` on. `fresh` flags each of `picks` that starts an episode."""
    count, size = units.shape
    seen = sparse_layer(matrix_of(net.weights, net.trunk[0]), rows, picks)
    activate(seen, True)
    gates = dense_layer(matrix_of(net.weights, net.trunk[1]), seen)
    before, echo = np.empty((len(picks), size), np.float32), np.empty(gates.shape, np.float32)
    features = np.empty((len(picks), seen.shape[1] + size), np.float32)
    for first in range(0, len(picks), count):
        for i in range(count):
            _copy(units[i], before[first + i], not fresh[first + i])
        echoes = dense_layer(matrix_of(net.weights, net.trunk[2]), before[first : first + count])
        for i in range(count):
            row = first + i
            own, last, after, heard = gates[row], before[row], units[i], echoes[i]
            for j in range(2 * size):
                own[j] = _HALF + _HALF * tanh(_HALF * (own[j] + heard[j]))
            update, new, new_heard = own[size:], own[2 * size :], heard[2 * size :]
            for j in range(size):
                new[j] = tanh(new[j] + own[j] * new_heard[j])
            for j in range(size):
                after[j] = new[j] + update[j] * (last[j] - new[j])
            _copy(heard, echo[row], True)
            _copy(seen[row], features[row], True)
            _copy(after, features[row, seen.shape[1] :], True)
    return _Pass(seen, before, gates, echo, features)


@kernel
def _copy(source: np.ndarray, target: np.ndarray, kept: bool) -> None:
    """numba's own slice assignment does not vectorise."""
    factor = np.float32(kept)
    for j in range(len(source)):
        target[j] = factor * source[j]


@kernel
def _head(net: Network, layers: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
    first = dense_layer(matrix_of(net.weights, layers[0]), features)
    return forward(net.weights, layers, net.relu, first)


@kernel
def outputs(
    net: Network, rows: Rows, first: int, units: np.ndarray, fresh: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The logits and values for one step of each row of `units`, which it moves on."""
    features = _trunk(net, rows, np.arange(first, first + len(units)), units, fresh).features
    return _head(net, net.actor, features)[-1], _head(net, net.critic, features)[-1]


@kernel
def differentiate(
    net: Network,
    rows: Rows,
    batch: np.ndarray,
    units: np.ndarray,
    fresh: np.ndarray,
    targets: Targets,
    form: UpdateForm,
    settings: Hyperparameters[float],
    gradient: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    """Fill `gradient`, which is zero so far, for sequences that start from `units`."""
    run = _trunk(net, rows, batch, units, fresh)
    actor, critic = _head(net, net.actor, run.features), _head(net, net.critic, run.features)
    figures, by_logits, by_values = losses(actor[-1], critic[-1], batch, targets, form, settings)
    by_features = np.zeros(run.features.shape, np.float32)
    for layers, own, last in ((net.actor, actor, by_logits), (net.critic, critic, by_values)):
        delta = backward(net.weights, layers, net.relu, own, last, gradient)
        dense_gradient(run.features, delta, matrix_of(gradient, layers[0]))
        _add(np.dot(delta, matrix_of(net.weights, layers[0])[:-1].T).ravel(), by_features.ravel())

    _back_in_time(net, run, by_features, fresh, len(units))
    dense_gradient(run.before, run.echo, matrix_of(gradient, net.trunk[2]))
    dense_gradient(run.seen, run.gates, matrix_of(gradient, net.trunk[1]))
    delta = np.dot(run.gates, matrix_of(net.weights, net.trunk[1])[:-1].T)
    for row in range(len(batch)):
        _add(by_features[row], delta[row])
    through_activation(delta, run.seen, True)
    sparse_gradient(rows, batch, delta, matrix_of(gradient, net.trunk[0]))
    return figures


@kernel
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] += source[j]


@kernel
def _back_in_time(
    net: Network, run: _Pass, by_features: np.ndarray, fresh: np.ndarray, count: int
) -> None:
    """Replace the `gates` and the `echo` of `run` with the gradients by their sums."""
    size, width = run.before.shape[1], run.seen.shape[1]
    later = np.zeros((count, size), np.float32)
    for first in range(len(fresh) - count, -1, -count):
        for i in range(count):
            own, echo, last, delta = (
                run.gates[first + i],
                run.echo[first + i],
                run.before[first + i],
                later[i],
            )
            _add(by_features[first + i, width:], delta)
            update, new, new_echo = own[size:], own[2 * size :], echo[2 * size :]
            for j in range(size):
                by_new = delta[j] * (_ONE - update[j]) * (_ONE - new[j] * new[j])
                by_update = delta[j] * (last[j] - new[j]) * update[j] * (_ONE - update[j])
                by_reset = by_new * new_echo[j] * own[j] * (_ONE - own[j])
                delta[j] *= update[j]
                new_echo[j] = by_new * own[j]
                own[j], update[j], new[j] = by_reset, by_update, by_new
            _copy(own[: 2 * size], echo, True)
        earlier = np.dot(
            run.echo[first : first + count], matrix_of(net.weights, net.trunk[2])[:-1].T
        )
        for i in range(count):
            _add(later[i], earlier[i])
            _copy(earlier[i], later[i], not fresh[first + i])
