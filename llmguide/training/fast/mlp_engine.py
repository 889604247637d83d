"""Runs SB3's MLP policy on the CPU with compiled kernels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from llmguide.training.fast import mlp_kernels
from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.flat_weights import FlatWeights, in_batches, towers_of
from llmguide.training.fast.inputs import Inputs
from llmguide.training.fast.loss_kernels import targets_of
from llmguide.training.fast.sparse import Rows, SparseRows


def is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    """Whether `policy` is two stacks of linear layers on the CPU, with tanh or ReLU between."""
    extractors = {type(policy.pi_features_extractor), type(policy.vf_features_extractor)}
    return (
        type(policy) is ActorCriticPolicy
        and extractors == {FlattenExtractor}
        and policy.device.type == "cpu"
        and not is_image_space(policy.observation_space)
        and len(list(policy.parameters())) == 2 * sum(map(len, towers_of(policy)))
    )


class MlpEngine:
    """An `Engine` of numba kernels, which visit only the inputs that are not zero.

    Args:
        policy: It must pass `is_plain_mlp`.
        n_steps: Each env's steps in a rollout.
        n_envs: The number of envs.
    """

    def __init__(self, policy: ActorCriticPolicy, n_steps: int, n_envs: int) -> None:
        self._weights = weights = FlatWeights(policy, towers_of(policy), sparse=2)
        self.shared, (actor, critic) = weights.shared, weights.layers
        relu = policy.activation_fn is nn.ReLU
        self._net = mlp_kernels.Network(weights.values, actor, critic, relu)
        self._n_envs, inputs = n_envs, int(actor[0, 1])
        self._rollout = SparseRows(n_steps * n_envs, inputs)
        self._others, self._inputs = SparseRows(n_envs, inputs), Inputs(policy.observation_space)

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

    def values(self, obs: np.ndarray, envs: Sequence[int] | None = None) -> np.ndarray:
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
        rows, targets, gradient = self._rollout.arrays, targets_of(buffer), self._weights.gradient

        def differentiate(batch: np.ndarray) -> tuple[float, ...]:
            return mlp_kernels.differentiate(
                self._net, rows, batch, targets, form, settings, gradient
            )

        batches = in_batches(orders, form.batch_size)
        return self._weights.train(self._rollout, batches, differentiate, settings)
