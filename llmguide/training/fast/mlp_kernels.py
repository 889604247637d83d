"""Values, actions and gradients for a pair of MLPs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.layers import (
    backward,
    forward,
    matrix_of,
    sparse_gradient,
    sparse_layer,
)
from llmguide.training.fast.loss_kernels import Targets, losses, pick
from llmguide.training.fast.sparse import Rows


class Network(NamedTuple):
    """The flat weights, and the `layers` of the actor and of the value network in them."""

    weights: np.ndarray
    actor: np.ndarray
    critic: np.ndarray
    relu: bool


@kernel
def _outputs(net: Network, layers: np.ndarray, rows: Rows, picks: np.ndarray) -> list[np.ndarray]:
    first = sparse_layer(matrix_of(net.weights, layers[0]), rows, picks)
    return forward(net.weights, layers, net.relu, first)


@kernel
def evaluate(net: Network, rows: Rows, first: int, values: np.ndarray) -> None:
    """Fill `values` for the rows from `first` on."""
    picks = np.arange(first, first + len(values))
    out = _outputs(net, net.critic, rows, picks)[-1]
    for n in range(len(values)):
        values[n] = out[n, 0]


@kernel
def sample(
    net: Network,
    rows: Rows,
    first: int,
    draws: np.ndarray,
    actions: np.ndarray,
    log_probs: np.ndarray,
) -> None:
    """For the rows from `first` on, pick the action whose share of [0, 1) holds each draw."""
    picks = np.arange(first, first + len(draws))
    pick(_outputs(net, net.actor, rows, picks)[-1], draws, actions, log_probs)


@kernel
def differentiate(
    net: Network,
    rows: Rows,
    batch: np.ndarray,
    targets: Targets,
    form: UpdateForm,
    settings: Hyperparameters[float],
    gradient: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    """Fill `gradient`, which is zero so far, for the rows in `batch`; return their `Losses`."""
    actor = _outputs(net, net.actor, rows, batch)
    critic = _outputs(net, net.critic, rows, batch)
    figures, by_logits, by_values = losses(actor[-1], critic[-1], batch, targets, form, settings)
    for layers, outputs, last in ((net.actor, actor, by_logits), (net.critic, critic, by_values)):
        first = backward(net.weights, layers, net.relu, outputs, last, gradient)
        sparse_gradient(rows, batch, first, matrix_of(gradient, layers[0]))
    return figures
