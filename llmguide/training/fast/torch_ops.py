"""Sampling, losses and optimiser steps in torch, with one model per row and no host syncs.

`settings` holds float64 tensors with a row per model and one column.
"""

from __future__ import annotations

import torch
from torch import Tensor

from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm


def sample(logits: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """The action whose share of [0, 1) holds each draw, and its log-probability."""
    log_chances = logits.log_softmax(-1)
    below = log_chances.exp().cumsum(-1)
    actions = (below[..., :-1] <= draws[..., None] * below[..., -1:]).sum(-1)
    return actions, log_chances.gather(-1, actions[..., None])[..., 0]


def imitation_losses(log_chances: Tensor, advice: Tensor) -> Tensor:
    """−log of the chance of an advised action. `advice` has a bit for each, or is 0 for no loss."""
    bits = torch.arange(log_chances.shape[-1], device=advice.device).clamp(max=62)
    other = (advice.long()[..., None] >> bits & 1 == 0) & (advice[..., None] != 0)
    return -log_chances.masked_fill(other, -torch.inf).logsumexp(-1) * (advice != 0)


def losses(
    logits: Tensor,
    values: Tensor,
    targets: Tensor,
    form: UpdateForm,
    settings: Hyperparameters[Tensor],
) -> Losses[Tensor]:
    """Each model's `Losses` on a minibatch, as columns.

    Args:
        logits: Of shape (models, samples, actions).
        values: Of shape (models, samples).
        targets: Six of that shape: the rollout's actions, log-probabilities, values, advantages,
            returns and advice.
        form: The objective.
        settings: Its coefficients and limits.
    """
    actions, old_log_probs, old_values, advantages, returns, advice = targets
    log_chances = logits.log_softmax(-1)
    log_probs = log_chances.gather(-1, actions.long()[..., None])[..., 0]
    if form.normalize_advantage and advantages.shape[1] > 1:
        spread, centre = torch.std_mean(advantages, 1, keepdim=True)
        advantages = (advantages - centre) / (spread + 1e-8)

    if form.clipped:
        clip_range, clip_range_vf = settings.clip_range.float(), settings.clip_range_vf.float()
        log_ratio = log_probs - old_log_probs
        ratio = log_ratio.exp()
        bounded = ratio.clamp(1 - clip_range, 1 + clip_range)
        gains = torch.minimum(advantages * ratio, advantages * bounded)
        values = values.clamp(old_values - clip_range_vf, old_values + clip_range_vf)
        kl, clipped = (ratio - 1 - log_ratio).detach(), (bounded != ratio).float()
    else:
        gains = advantages * log_probs
        kl = clipped = torch.zeros_like(gains)

    entropy = (log_chances.exp() * log_chances).sum(-1)
    if form.barrier:  # The entropy is still what is reported.
        barrier = -log_chances.mean(-1)
        entropy = entropy.detach() + barrier - barrier.detach()
    terms = [-gains, (values - returns).square(), entropy]
    policy, value, entropy, kl, clipped = torch.stack([*terms, kl, clipped]).mean(2, keepdim=True)
    total = policy + settings.ent_coef.float() * entropy + settings.vf_coef.float() * value
    copying = imitation_losses(log_chances, advice).mean(1, keepdim=True)
    total = total + settings.imitation.float() * copying
    return Losses(policy, value, entropy, total, kl, clipped)


def descend(
    memory: Tensor,
    gradient: Tensor,
    steps: Tensor,
    active: Tensor,
    adam: bool,
    settings: Hyperparameters[Tensor],
) -> None:
    """Clip each row of `gradient`, and take a step of the optimiser.

    torch's own optimisers take one learning rate and one step count for a whole tensor, and so
    cannot serve rows that differ.

    Args:
        memory: The weights and the optimiser's two moments, each shaped as `gradient`.
        gradient: A row for each model.
        steps: Each model's count of steps, which this advances.
        active: 1 for a model that takes the step, and 0 for one that stays.
        adam: Adam, or else RMSprop.
        settings: The optimiser's numbers.
    """
    weights, means, squares = memory
    norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
    gradient *= (settings.max_grad_norm / (norm + 1e-6)).clamp(max=1).float()
    steps += active
    squares.lerp_(gradient.square(), ((1 - settings.beta2) * active).float())
    rate, eps, direction = settings.rate * active, settings.eps, gradient
    if adam:
        direction = means.lerp_(gradient, ((1 - settings.beta1) * active).float())
        taken = steps.clamp(min=1)
        unbias = (1 - settings.beta2**taken).sqrt()
        rate, eps = rate * unbias / (1 - settings.beta1**taken), eps * unbias
    weights.addcdiv_(direction * -rate.float(), squares.sqrt().add_(eps.float()))
