"""Finds the hooks that users have put on a policy, which only SB3's own code would all call."""

from __future__ import annotations

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.nn.modules import module as every_module
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks


class Hooks:
    """It holds torch's own tables of hooks, so it sees later ones, and is quick to ask each step.

    Args:
        policy: With the layers and the optimiser that it has now.
    """

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self._policy = policy
        self._modules, self._parameters = list(policy.modules()), list(policy.parameters())

        def tables(*kinds: str) -> list[dict[int, object]]:
            shared = [getattr(every_module, f"_global{kind}") for kind in kinds]
            return shared + [getattr(module, kind) for module in self._modules for kind in kinds]

        self._forward = tables("_forward_hooks", "_forward_pre_hooks")
        self._update = [
            *tables("_backward_hooks", "_backward_pre_hooks"),
            getattr(policy.optimizer, "_optimizer_step_pre_hooks", None),
            getattr(policy.optimizer, "_optimizer_step_post_hooks", None),
            _global_optimizer_pre_hooks,
            _global_optimizer_post_hooks,
        ]

    def on_forward(self) -> bool:
        return any(self._forward)

    def anywhere(self) -> bool:
        """On a layer, a weight or the optimiser. A `forward` set on one layer counts too."""
        return (
            self.on_forward()
            or any(self._update)
            or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in self._parameters)
            or any("forward" in vars(module) for module in self._modules)
        )

    @torch.no_grad()
    def choices(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Actions, values and log-probabilities, from the policy's own `forward`."""
        chosen = self._policy(torch.as_tensor(obs, device=self._policy.device))
        actions, values, log_probs = (each.numpy(force=True).ravel() for each in chosen)
        return actions, values, log_probs

    @torch.no_grad()
    def values(self, obs: np.ndarray) -> np.ndarray:
        values = self._policy.predict_values(torch.as_tensor(obs, device=self._policy.device))
        return values.numpy(force=True).ravel()
