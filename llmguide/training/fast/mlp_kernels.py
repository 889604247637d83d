"""Values, actions and gradients for a pair of MLPs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.layers import backward, forward
from llmguide.training.fast.loss_kernels import Targets, losses, pick
from llmguide.training.fast.sparse import Rows


class Network(NamedTuple):
    """The flat weights, and the `layers` of the actor and of the value network in them."""

    weights: np.ndarray
    actor: np.ndarray
    critic: np.ndarray
    relu: bool


@kernel
def evaluate(net: Network, rows: Rows, first: int, values: np.ndarray) -> None:
    """Fill `values` for the rows from `first` on."""
    picks = np.arange(first, first + len(values))
    out = forward(net.weights, net.critic, net.relu, rows, picks)[-1]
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
    pick(forward(net.weights, net.actor, net.relu, rows, picks)[-1], draws, actions, log_probs)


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
    actor = forward(net.weights, net.actor, net.relu, rows, batch)
    critic = forward(net.weights, net.critic, net.relu, rows, batch)
    figures, by_logits, by_values = losses(actor[-1], critic[-1], batch, targets, form, settings)
    backward(net.weights, net.actor, net.relu, rows, batch, actor, by_logits, gradient)
    backward(net.weights, net.critic, net.relu, rows, batch, critic, by_values, gradient)
    return figures
