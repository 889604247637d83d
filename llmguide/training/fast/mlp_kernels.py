"""Action sampling and the losses of PPO and A2C, with their gradients, for a pair of MLPs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.layers import backward, forward
from llmguide.training.fast.sparse import Rows


class Network(NamedTuple):
    """The flat weights, and the `layers` of the actor and of the value network in them."""

    weights: np.ndarray
    actor: np.ndarray
    critic: np.ndarray
    relu: bool


@kernel
def _softmax(logits: np.ndarray, n: int, chances: np.ndarray) -> float:
    """Fill `chances` from row `n`, and return what to subtract from a logit for its logarithm."""
    top = logits[n, 0]
    for a in range(1, len(chances)):
        top = max(top, logits[n, a])
    total = np.float32(0)
    for a in range(len(chances)):
        chances[a] = np.exp(logits[n, a] - top)
        total += chances[a]
    for a in range(len(chances)):
        chances[a] /= total
    return top + np.log(total)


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
    chances = np.empty(net.actor[-1, 2], np.float32)
    picks = np.arange(first, first + len(draws))
    logits = forward(net.weights, net.actor, net.relu, rows, picks)[-1]
    for n in range(len(draws)):
        shift = _softmax(logits, n, chances)
        draw = draws[n] * chances.sum()
        action, below = 0, np.float32(0)
        for a in range(len(chances) - 1):
            below += chances[a]
            action += below <= draw
        actions[n] = action
        log_probs[n] = logits[n, action] - shift


@kernel
def differentiate(
    net: Network,
    rows: Rows,
    batch: np.ndarray,
    actions: np.ndarray,
    old_log_probs: np.ndarray,
    old_values: np.ndarray,
    advantages: np.ndarray,
    returns: np.ndarray,
    form: UpdateForm,
    settings: Hyperparameters[float],
    gradient: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    """Fill `gradient`, which is zero so far, for the rows in `batch`; return their `Losses`."""
    share = 1 / len(batch)
    centre, spread = 0.0, 1.0
    if form.normalize_advantage and len(batch) > 1:
        squares = 0.0
        for row in batch:
            centre += advantages[row] * share
        for row in batch:
            squares += (advantages[row] - centre) ** 2
        spread = np.sqrt(squares / (len(batch) - 1)) + 1e-8

    policy_loss = value_loss = entropy_loss = approx_kl = clip_fraction = 0.0
    chances = np.empty(net.actor[-1, 2], np.float32)

    outputs = forward(net.weights, net.actor, net.relu, rows, batch)
    logits = outputs[-1]
    delta = np.zeros(logits.shape, np.float32)
    for n, row in enumerate(batch):
        shift = _softmax(logits, n, chances)
        entropy = 0.0
        for a in range(len(chances)):
            entropy -= chances[a] * (logits[n, a] - shift)
        entropy_loss -= entropy * share
        log_prob = logits[n, actions[row]] - shift
        advantage = (advantages[row] - centre) / spread
        # `pull` is the derivative of `gain` by the action's log-probability.
        gain, pull = advantage * log_prob, advantage
        if form.clipped:
            log_ratio = log_prob - old_log_probs[row]
            ratio = np.exp(log_ratio)
            bounded = min(max(ratio, 1 - settings.clip_range), 1 + settings.clip_range)
            gain = min(advantage * ratio, advantage * bounded)
            pull = gain if gain == advantage * ratio else 0.0
            approx_kl += (ratio - 1 - log_ratio) * share
            clip_fraction += (bounded != ratio) * share
        policy_loss -= gain * share
        for a in range(len(chances)):
            flatten = 0.0 if form.barrier else settings.ent_coef * (logits[n, a] - shift + entropy)
            delta[n, a] = (chances[a] * (pull + flatten) - pull * (a == actions[row])) * share
            if form.barrier:
                delta[n, a] += settings.ent_coef * (chances[a] - 1 / len(chances)) * share
    backward(net.weights, net.actor, net.relu, rows, batch, outputs, delta, gradient)

    outputs = forward(net.weights, net.critic, net.relu, rows, batch)
    values = outputs[-1]
    delta = np.zeros(values.shape, np.float32)
    for n, row in enumerate(batch):
        moved = values[n, 0] - old_values[row]
        if abs(moved) > settings.clip_range_vf:
            error = old_values[row] + np.sign(moved) * settings.clip_range_vf - returns[row]
        else:
            error = values[n, 0] - returns[row]
            delta[n, 0] = 2 * settings.vf_coef * error * share
        value_loss += error * error * share
    backward(net.weights, net.critic, net.relu, rows, batch, outputs, delta, gradient)

    total = policy_loss + settings.ent_coef * entropy_loss + settings.vf_coef * value_loss
    return policy_loss, value_loss, entropy_loss, total, approx_kl, clip_fraction
