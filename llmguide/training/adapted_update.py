"""Applies an `Update` to any of SB3's learners with rollouts, for one call of `train`.

The model is put back as it was, so a checkpoint holds nothing that SB3's own class cannot use.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO

from llmguide.training.adaptation import Update
from llmguide.training.networks import has_linear_head, scale_values
from llmguide.training.stalls import in_proportion

CLIP_RANGE = 0.3
"""Under SB3's 0.2, a rare action comes back too slowly for a better route to be found."""
_MASKED = -1e7  # sb3-contrib gives an illegal action the logit −1e8.


@contextmanager
def applied(update: Update, model: Any, auto: Collection[str]) -> Iterator[None]:
    """`auto` names the settings that the user has left to the recipe."""
    buffer, picks = model.rollout_buffer, in_proportion(update.weights.ravel())
    with ExitStack() as stack:

        def swap(owner: object, name: str, value: object) -> None:
            stack.enter_context(swapped(owner, name, value))

        if not isinstance(model, RecurrentPPO):  # Its minibatches must be unbroken sequences.
            samples, by_env = buffer._get_samples, in_proportion(update.weights.T.ravel())
            swap(buffer, "_get_samples", lambda rows, *more: samples(by_env[rows], *more))
            swap(model, "_picks", picks)
        if "learning_rate" in auto:
            schedule = model.lr_schedule
            swap(model, "lr_schedule", lambda left: schedule(left) * update.rate)
        if "n_epochs" in auto:
            swap(model, "n_epochs", model.n_epochs * update.epochs)
        if "clip_range" in auto:
            swap(model, "clip_range", lambda _: CLIP_RANGE)
        if "ent_coef" in auto:
            swap(model, "ent_coef", update.exploration)
            if isinstance(model.action_space, spaces.Discrete | spaces.MultiDiscrete):
                swap(model, "_barrier", True)
                swap(model.policy, "evaluate_actions", _with_barrier(model.policy))
        if model.normalize_advantage:
            buffer.advantages[:] = softened(buffer.advantages, picks, update.softening)
        if getattr(model, "clip_range_vf", None) is None:
            stack.enter_context(_values_in_units(model, update.value_scale))
        yield
    buffer.advantages[:] = buffer.returns - buffer.values


def softened(advantages: np.ndarray, picks: np.ndarray, softening: float) -> np.ndarray:
    """asinh(softening · A / u), where u is A's usual size. With no softening it is A, rescaled.

    A few large penalties would otherwise drown the small rewards of the shaping, and teach the
    agent to risk nothing before it has seen what there is to win.
    """
    centred = advantages.astype(float) - np.median(advantages.ravel()[picks])
    sizes = np.abs(centred.ravel()[picks])
    scaled = centred / (max(np.median(sizes), sizes.mean() / 100) or 1)
    return np.arcsinh(softening * scaled) / softening if softening else scaled


def _with_barrier(policy: Any) -> Any:
    """`evaluate_actions`, with the gradient of the mean log-probability in the entropy's place.

    Entropy lets an action's chance fall exponentially with its cost, and its pull then vanishes.
    This *log barrier* (Agarwal et al., 2021) lets it fall only in proportion, so it can come back.
    """
    evaluate = policy.evaluate_actions

    def evaluate_actions(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        values, log_probs, entropy = evaluate(*args, **kwargs)
        parts = (
            getattr(policy.action_dist, "distributions", None) or policy.action_dist.distribution
        )
        barrier = torch.zeros_like(log_probs)
        for part in parts if isinstance(parts, list) else [parts]:
            legal = part.logits > _MASKED
            barrier = barrier + (part.logits * legal).sum(-1) / legal.sum(-1)
        shown = -log_probs if entropy is None else entropy
        return values, log_probs, shown.detach() + barrier - barrier.detach()

    return evaluate_actions


@contextmanager
def _values_in_units(model: Any, unit: float) -> Iterator[None]:
    """PopArt (van Hasselt et al., 2016): the value head and its targets are divided by `unit`."""
    buffer = model.rollout_buffer

    def scale(factor: float) -> None:
        scale_values(model.policy, factor)
        buffer.returns *= factor
        buffer.values *= factor

    if not has_linear_head(model.policy):
        yield
        return
    scale(1 / unit)
    try:
        yield
    finally:
        scale(unit)


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    own = vars(owner)
    before, own[name] = {name: own[name]} if name in own else {}, value
    try:
        yield
    finally:
        del own[name]
        own.update(before)
