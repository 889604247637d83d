"""Puts a policy's parameters and optimiser state in an engine's memory, and takes them out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from llmguide.training.fast.hooks import Hooks

# Each optimiser's names for the running mean of the gradient and of its square.
_MOMENTS: dict[type, tuple[str | None, str]] = {
    torch.optim.Adam: ("exp_avg", "exp_avg_sq"),
    torch.optim.RMSprop: (None, "square_avg"),
}
_VARIANTS = (
    "amsgrad",
    "capturable",
    "centered",
    "differentiable",
    "fused",
    "maximize",
    "momentum",
    "weight_decay",
)


def has_plain_optimiser(policy: ActorCriticPolicy) -> bool:
    """Whether textbook Adam or RMSprop trains all of `policy`'s parameters alike, in float32."""
    optimiser = policy.optimizer
    if type(optimiser) not in _MOMENTS or not _is_plain(optimiser):
        return False
    trained = optimiser.param_groups[0]["params"]
    steps = {float(optimiser.state.get(p, {}).get("step", 0)) for p in trained}
    return (
        {id(p) for p in trained} == {id(p) for p in policy.parameters()}
        and all(p.requires_grad and p.dtype == torch.float32 for p in trained)
        and len(steps) == 1
    )


def _is_plain(optimiser: torch.optim.Optimizer) -> bool:
    groups = optimiser.param_groups
    return len(groups) == 1 and not any(map(groups[0].get, _VARIANTS))


def optimiser_settings(optimiser: torch.optim.Optimizer) -> tuple[float, float, float, float]:
    """The first four fields of `Hyperparameters`."""
    group = optimiser.param_groups[0]
    beta1, beta2 = group.get("betas") or (0.0, group["alpha"])
    return float(group["lr"]), float(beta1), float(beta2), float(group["eps"])


class SharedTensors:
    """While it lasts, torch and an engine see each other's changes with no copying.

    Args:
        policy: Its parameters and optimiser state move into `homes`.
        homes: For each parameter, three views of its own shape into the engine's memory: for its
            values, and for the optimiser's two moments.
    """

    def __init__(
        self, policy: ActorCriticPolicy, homes: Mapping[torch.Tensor, Sequence[torch.Tensor]]
    ) -> None:
        self.policy, self.hooks = policy, Hooks(policy)
        self._layers = [module._modules for module in policy.modules()]
        self._first_layers = [dict(layers) for layers in self._layers]
        self.adam = type(policy.optimizer) is torch.optim.Adam
        self.steps = np.zeros(len(homes), np.float32)
        self._optimiser = policy.optimizer
        self._placed = []
        for i, (parameter, (values, *moments)) in enumerate(homes.items()):
            parameter.data = values.copy_(parameter.data)
            parameter.grad = None
            state = self._optimiser.state[parameter]
            named = zip(_MOMENTS[type(self._optimiser)], moments, strict=True)
            for name, home in [("step", torch.from_numpy(self.steps)[i]), *named]:
                if name is not None:
                    state[name] = home.copy_(state[name]) if name in state else home.zero_()
            self._placed.append((parameter, parameter.data_ptr()))
        self._state = self._optimiser.state

    def intact(self) -> bool:
        """False once what was shared is hooked, frozen, or replaced, as by `set_parameters`."""
        return (
            self.policy.optimizer is self._optimiser
            and self._optimiser.state is self._state
            and len(self._state) == len(self._placed)
            and _is_plain(self._optimiser)
            and self._layers == self._first_layers
            and not self.hooks.anywhere()
            and all(p.requires_grad and p.data_ptr() == address for p, address in self._placed)
        )

    def end(self) -> None:
        """Give the policy and the optimiser ordinary tensors of their own again."""
        for parameter, _ in self._placed:
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
            state = self._optimiser.state.get(parameter, {})
            state.update(contiguous_copies(state))


def contiguous_copies(state: Mapping[str, object]) -> dict[str, object]:
    """`state` with each tensor copied into contiguous memory of its own."""
    return {
        name: value.clone(memory_format=torch.contiguous_format)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in state.items()
    }
