"""What the recipe reads from an actor-critic network, and what it changes there."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

WIDEST_SMALL_LAYER = 128
FIRST_OUTPUT, MOST_GAIN = 1.3, 4.0


def is_small(policy: nn.Module) -> bool:
    """Whether it is a narrow MLP. Only such a one bears the recipe's first, hasty updates."""
    layers = [each for each in policy.modules() if list(each.parameters(recurse=False))]
    return all(
        each is policy or (isinstance(each, nn.Linear) and each.out_features <= WIDEST_SMALL_LAYER)
        for each in layers
    )


def checksum(policy: nn.Module) -> float:
    return sum(float(weights.detach().abs().sum()) for weights in policy.parameters())


@torch.no_grad()
def spread_first_layers(policy: Any, obs: Any) -> None:
    """Scale a small MLP's first weights up, until its tanh units bend on these observations.

    On sparse inputs SB3's own are nearly linear. Such a network is slow to learn that the right
    action depends on two inputs together, such as the place and what is held.
    """
    extractor = policy.features_extractor
    if not is_small(policy) or policy.activation_fn is not nn.Tanh or [*extractor.parameters()]:
        return
    inputs = policy.obs_to_tensor(obs)[0]
    features = extractor(preprocess_obs(inputs, policy.observation_space, policy.normalize_images))
    for name in ("policy_net", "value_net"):
        tower = getattr(policy.mlp_extractor, name, None)
        if isinstance(tower, nn.Sequential) and len(tower) and isinstance(tower[0], nn.Linear):
            size = float((features @ tower[0].weight.T).square().mean().sqrt())
            if 0 < size < FIRST_OUTPUT:
                tower[0].weight *= min(FIRST_OUTPUT / size, MOST_GAIN)


@torch.no_grad()
def scale_values(policy: Any, factor: float) -> None:
    for weights in policy.value_net.parameters() if has_linear_head(policy) else ():
        weights *= factor


def has_linear_head(policy: Any) -> bool:
    return isinstance(policy.value_net, nn.Linear)


def follow_returns(
    policy: Any, values: np.ndarray, returns: np.ndarray, weights: np.ndarray
) -> None:
    """Multiply all values by the one factor that best fits them to the returns.

    Values grow with the discount. Where only those of the states on the agent's route grew, every
    other route would look worse than it is, and the agent would never leave its first one.
    """
    size = max((weights * returns**2).sum(), (weights * values.astype(float) ** 2).sum())
    if size > 0:
        scale_values(policy, max(1 + (weights * values * (returns - values)).sum() / size, 0.1))
