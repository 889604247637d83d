"""Action sampling and the losses of PPO and A2C, with their gradients, from a network's outputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from llmguide.abstractions.jit import kernel
from llmguide.training.fast.engine import Hyperparameters, UpdateForm


class Targets(NamedTuple):
    """A rollout buffer's arrays of these names, with an entry for each row."""

    actions: np.ndarray
    advice: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


def targets_of(buffer: RolloutBuffer) -> Targets:
    kinds = zip(Targets._fields, 2 * [np.int64] + 4 * [np.float32], strict=True)
    return Targets(*(getattr(buffer, n).astype(kind, copy=False).ravel() for n, kind in kinds))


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
def pick(logits: np.ndarray, draws: np.ndarray, actions: np.ndarray, log_probs: np.ndarray) -> None:
    """For each row, pick the action whose share of [0, 1) holds its draw."""
    chances = np.empty(logits.shape[1], np.float32)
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
def _imitate(
    logits: np.ndarray, chances: np.ndarray, advice: int, weight: float, delta: np.ndarray
) -> float:
    """Add to `delta` the gradient of −weight·log Σ exp(advised logits) + weight·log Σ exp(logits).

    It gives the first sum's logarithm, which stays finite however unlikely those actions are.
    """
    top, total = -np.inf, 0.0
    for a in range(len(logits)):
        if advice >> a & 1:
            top = max(top, logits[a])
    for a in range(len(logits)):
        if advice >> a & 1:
            total += np.exp(logits[a] - top)
    for a in range(len(logits)):
        among = np.exp(logits[a] - top) / total if advice >> a & 1 else 0.0
        delta[a] += weight * (chances[a] - among)
    return top + np.log(total)


@kernel
def losses(
    logits: np.ndarray,
    values: np.ndarray,
    batch: np.ndarray,
    targets: Targets,
    form: UpdateForm,
    settings: Hyperparameters[float],
) -> tuple[tuple[float, float, float, float, float, float], np.ndarray, np.ndarray]:
    """The `Losses` of the rows in `batch`, and the total's gradients by `logits` and `values`."""
    actions, advice, old_log_probs, old_values, advantages, returns = targets
    share = 1 / len(batch)
    centre, spread = 0.0, 1.0
    if form.normalize_advantage and len(batch) > 1:
        squares = 0.0
        for row in batch:
            centre += advantages[row] * share
        for row in batch:
            squares += (advantages[row] - centre) ** 2
        spread = np.sqrt(squares / (len(batch) - 1)) + 1e-8

    policy_loss = value_loss = entropy_loss = imitation_loss = approx_kl = clip_fraction = 0.0
    chances = np.empty(logits.shape[1], np.float32)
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
        if advice[row]:
            weight = settings.imitation * share
            advised = _imitate(logits[n], chances, advice[row], weight, delta[n])
            imitation_loss += weight * (shift - advised)

    value_delta = np.zeros(values.shape, np.float32)
    for n, row in enumerate(batch):
        moved = values[n, 0] - old_values[row]
        if abs(moved) > settings.clip_range_vf:
            error = old_values[row] + np.sign(moved) * settings.clip_range_vf - returns[row]
        else:
            error = values[n, 0] - returns[row]
            value_delta[n, 0] = 2 * settings.vf_coef * error * share
        value_loss += error * error * share

    total = policy_loss + settings.ent_coef * entropy_loss + settings.vf_coef * value_loss
    figures = (
        policy_loss,
        value_loss,
        entropy_loss,
        total + imitation_loss,
        approx_kl,
        clip_fraction,
    )
    return figures, delta, value_delta
