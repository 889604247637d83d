"""Runs SB3's MLP policy on the CPU with compiled kernels."""

from __future__ import annotations

import math

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from torch import nn

from llmguide.training.fast import mlp_kernels
from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm
from llmguide.training.fast.inputs import Inputs
from llmguide.training.fast.loss_kernels import targets_of
from llmguide.training.fast.optimisers import descend
from llmguide.training.fast.shared_tensors import SharedTensors
from llmguide.training.fast.sparse import Rows, SparseRows

_CACHE_LINE = 16  # In float32 values.


def is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    """Whether `policy` is two stacks of linear layers on the CPU, with tanh or ReLU between."""
    extractors = {type(policy.pi_features_extractor), type(policy.vf_features_extractor)}
    if (
        type(policy) is not ActorCriticPolicy
        or type(policy.mlp_extractor) is not MlpExtractor
        or extractors != {FlattenExtractor}
        or policy.activation_fn not in (nn.Tanh, nn.ReLU)
        or policy.device.type != "cpu"
        or is_image_space(policy.observation_space)
    ):
        return False
    towers = _towers(policy)
    linear = [module for tower in towers for module in tower[::2]]
    return (
        all(type(module) is nn.Linear for module in linear)
        and all(type(module) is policy.activation_fn for tower in towers for module in tower[1::2])
        and all(len(tower) % 2 for tower in towers)
        and len(list(policy.parameters())) == 2 * len(linear)
    )


def _towers(policy: ActorCriticPolicy) -> tuple[list[nn.Module], list[nn.Module]]:
    hidden = policy.mlp_extractor
    return [*hidden.policy_net, policy.action_net], [*hidden.value_net, policy.value_net]


def _lay_out(tower: list[nn.Linear], offset: int) -> tuple[np.ndarray, int]:
    """A tower's `layers` table, starting at `offset`, and where it ends."""
    table = []
    for layer in tower:
        table.append((offset, layer.in_features, layer.out_features))
        size = (layer.in_features + 1) * layer.out_features
        offset += _CACHE_LINE * math.ceil(size / _CACHE_LINE)
    return np.array(table, np.int64), offset


class MlpEngine:
    """An `Engine` of numba kernels, which visit only the inputs that are not zero.

    Args:
        policy: It must pass `is_plain_mlp`.
        n_steps: Each env's steps in a rollout.
        n_envs: The number of envs.
    """

    def __init__(self, policy: ActorCriticPolicy, n_steps: int, n_envs: int) -> None:
        towers = [[m for m in tower if isinstance(m, nn.Linear)] for tower in _towers(policy)]
        actor, middle = _lay_out(towers[0], 0)
        critic, size = _lay_out(towers[1], middle)
        layers = np.concatenate([actor, critic])

        # torch aligns what it allocates to cache lines, and numpy does not.
        memory = torch.zeros(4, size, dtype=torch.float32)
        homes: dict[torch.Tensor, list[torch.Tensor]] = {}
        for layer, (offset, inputs, width) in zip(
            towers[0] + towers[1], layers.tolist(), strict=True
        ):
            matrices = memory[:3, offset : offset + (inputs + 1) * width].view(3, -1, width)
            homes[layer.weight] = [matrix[:-1].T for matrix in matrices]
            homes[layer.bias] = [matrix[-1] for matrix in matrices]
        self.shared = SharedTensors(policy, homes)

        self._memory = memory.numpy()
        relu = policy.activation_fn is nn.ReLU
        self._net = mlp_kernels.Network(self._memory[0], actor, critic, relu)
        self._n_envs, inputs = n_envs, towers[0][0].in_features
        self._rollout = SparseRows(n_steps * n_envs, inputs)
        self._others, self._inputs = SparseRows(n_envs, inputs), Inputs(policy.observation_space)
        moments = [moment for tower in towers for moment in homes[tower[0].weight][1:]]
        self._train_inputs(torch.cat(moments).any(0).numpy())

    def _train_inputs(self, used: np.ndarray) -> None:
        """Let the optimiser skip the weights of the inputs that have never been `used`."""
        trained = np.ones(self._memory.shape[1], bool)
        for offset, inputs, width in (self._net.actor[0], self._net.critic[0]):
            trained[offset : offset + inputs * width] = used.repeat(width)
        edges = np.flatnonzero(np.diff(trained, prepend=False, append=False))
        self._used, self._spans = used, edges.astype(np.uint64).reshape(-1, 2)

    def act(
        self, step: int, obs: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n = self._n_envs
        rows = self._rollout.write(step * n, self._inputs.of(obs))
        if self.shared.hooks.on_forward():  # Added within this rollout.
            return self.shared.hooks.choices(obs)
        actions = np.empty(n, np.int64)
        values, log_probs = np.empty(n, np.float32), np.empty(n, np.float32)
        mlp_kernels.evaluate(self._net, rows, step * n, values)
        mlp_kernels.sample(self._net, rows, step * n, draws, actions, log_probs)
        return actions, values, log_probs

    def sample(self, obs: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The actions that `draws` pick, outside any rollout."""
        if len(obs) >= len(self._others.starts):
            self._others = SparseRows(len(obs), self._others.width)
        actions, log_probs = np.empty(len(obs), np.int64), np.empty(len(obs), np.float32)
        mlp_kernels.sample(self._net, self._write_others(obs), 0, draws, actions, log_probs)
        return actions

    def values(self, obs: np.ndarray) -> np.ndarray:
        if self.shared.hooks.on_forward():
            return self.shared.hooks.values(obs)
        values = np.empty(len(obs), np.float32)
        mlp_kernels.evaluate(self._net, self._write_others(obs), 0, values)
        return values

    def observations(self, steps: int) -> np.ndarray:
        return self._inputs.back(self._rollout.dense(steps * self._n_envs))

    def _write_others(self, obs: np.ndarray) -> Rows:
        return self._others.write(0, self._inputs.of(obs))

    def update(
        self,
        buffer: RolloutBuffer,
        orders: np.ndarray,
        form: UpdateForm,
        settings: Hyperparameters[float],
    ) -> np.ndarray:
        net, steps = self._net, self.shared.steps
        targets = targets_of(buffer)
        used = self._used | self._rollout.used_columns()
        if (used != self._used).any():
            self._train_inputs(used)
        gradient, history = self._memory[3], []
        for order in orders:
            for start in range(0, len(order), form.batch_size):
                losses = mlp_kernels.differentiate(
                    net,
                    self._rollout.arrays,
                    order[start : start + form.batch_size],
                    targets,
                    form,
                    settings,
                    gradient,
                )
                history.append(losses)
                if Losses(*losses).approx_kl > settings.max_kl:
                    gradient.fill(0)
                    return np.array(history)
                steps += 1
                descend(self._memory, self._spans, self.shared.adam, float(steps[0]), settings)
        return np.array(history)
