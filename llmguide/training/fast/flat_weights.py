"""A policy's weights in one flat array, as the compiled kernels read and train them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor, nn

from llmguide.training.fast.engine import Hyperparameters, Losses
from llmguide.training.fast.optimisers import descend
from llmguide.training.fast.shared_tensors import SharedTensors
from llmguide.training.fast.sparse import SparseRows

_CACHE_LINE = 16  # In float32 values.

Layer = tuple[Tensor, Tensor, bool]
"""Its weight, its bias, and whether the weight has a row for each output, as a `Linear`'s has."""


def towers_of(policy: ActorCriticPolicy) -> list[list[Layer]]:
    """The actor's layers and the value network's. It is empty unless the kernels can run them."""
    hidden = policy.mlp_extractor
    if type(hidden) is not MlpExtractor or policy.activation_fn not in (nn.Tanh, nn.ReLU):
        return []
    towers: tuple[list[Any], ...] = (
        [*hidden.policy_net, policy.action_net],
        [*hidden.value_net, policy.value_net],
    )
    plain = all(
        [*map(type, tower)] == [nn.Linear, policy.activation_fn] * (len(tower) // 2) + [nn.Linear]
        and all(layer.bias is not None for layer in tower[::2])
        for tower in towers
    )
    return [[(m.weight, m.bias, True) for m in tower[::2]] for tower in towers] if plain else []


class FlatWeights:
    """It shares them with torch, along with the optimiser's moments.

    Args:
        policy: Its parameters are those of `stacks`.
        stacks: Lists of layers.
        sparse: How many of them, from the first, start with a layer that reads the sparse inputs.

    Attributes:
        layers: The table of each stack, as `layers.py` describes it.
    """

    def __init__(
        self, policy: ActorCriticPolicy, stacks: Sequence[Sequence[Layer]], sparse: int
    ) -> None:
        self.layers, size = [], 0
        for stack in stacks:
            table = []
            for weight, bias, _ in stack:
                table.append((size, weight.numel() // len(bias), len(bias)))
                size += _CACHE_LINE * math.ceil((weight.numel() + len(bias)) / _CACHE_LINE)
            self.layers.append(np.array(table, np.int64))

        # torch aligns what it allocates to cache lines, and numpy does not.
        memory = torch.zeros(4, size, dtype=torch.float32)
        homes: dict[Tensor, list[Tensor]] = {}
        moments = []
        for stack, table_of_stack in zip(stacks, self.layers, strict=True):
            for (weight, bias, turned), (start, inputs, width) in zip(
                stack, table_of_stack.tolist(), strict=True
            ):
                matrices = memory[:3, start : start + (inputs + 1) * width].view(3, -1, width)
                homes[weight] = [each[:-1].T if turned else each[:-1] for each in matrices]
                homes[bias] = [each[-1] for each in matrices]
                if weight is stack[0][0]:
                    moments += [matrices[1:, :-1]]
        self.shared = SharedTensors(policy, homes)
        self._memory, self._firsts = memory.numpy(), [table[0] for table in self.layers[:sparse]]
        self.values, self.gradient = self._memory[0], self._memory[3]
        self._train_inputs(torch.cat(moments[:sparse], 2).any(2).any(0).numpy())

    def _train_inputs(self, used: np.ndarray) -> None:
        """Let the optimiser skip the weights of the inputs that have never been `used`."""
        trained = np.ones(len(self.values), bool)
        for offset, inputs, width in self._firsts:
            trained[offset : offset + inputs * width] = used.repeat(width)
        edges = np.flatnonzero(np.diff(trained, prepend=False, append=False))
        self._used, self._spans = used, edges.astype(np.uint64).reshape(-1, 2)

    def train(
        self,
        rollout: SparseRows,
        batches: Iterable[np.ndarray],
        differentiate: Callable[[np.ndarray], tuple[float, ...]],
        settings: Hyperparameters[float],
    ) -> np.ndarray:
        """Take a step for each batch. `differentiate` fills `gradient`, and gives the `Losses`."""
        used = self._used | rollout.used_columns()
        if (used != self._used).any():
            self._train_inputs(used)
        steps, history = self.shared.steps, []
        for batch in batches:
            history.append(losses := differentiate(batch))
            if Losses(*losses).approx_kl > settings.max_kl:
                self.gradient.fill(0)
                break
            steps += 1
            descend(self._memory, self._spans, self.shared.adam, float(steps[0]), settings)
        return np.array(history)


def in_batches(orders: np.ndarray, size: int) -> Iterable[np.ndarray]:
    return (order[at : at + size] for order in orders for at in range(0, len(order), size))
