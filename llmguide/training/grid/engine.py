"""Runs `GridMemoryPolicy` on the CPU with compiled kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from torch import nn

from llmguide.training.fast.engine import Hyperparameters, UpdateForm
from llmguide.training.fast.flat_weights import FlatWeights, Layer, in_batches, towers_of
from llmguide.training.fast.loss_kernels import pick, targets_of
from llmguide.training.fast.sparse import SparseRows
from llmguide.training.grid import kernels


def _stacks(policy: Any) -> list[list[Layer]]:
    gru = policy.gru
    own = [(gru.weight_ih, gru.bias_ih, True), (gru.weight_hh, gru.bias_hh, True)]
    return [[(policy.table, policy.bias, False), *own], *towers_of(policy)]


class MemoryEngine:
    """An `Engine` whose updates go by sequences. Its `orders` list their first rows.

    The notes need no gradient, so each step's inputs are made once, as the rollout is collected.

    Args:
        model: A recurrent learner. The engine moves its `_last_lstm_states` on, in place.
    """

    @staticmethod
    def can_run(policy: Any) -> bool:
        """A subclass may compute something else."""
        return (
            "engine" in vars(type(policy))
            and policy.device.type == "cpu"
            and type(policy.gru) is nn.GRUCell
            and len(list(policy.parameters())) == 2 * sum(map(len, _stacks(policy)))
        )

    def __init__(self, model: Any) -> None:
        self._model, self._policy = model, model.policy
        policy, n_steps, self._n_envs = model.policy, model.n_steps, model.n_envs
        self._weights = weights = FlatWeights(policy, _stacks(policy), sparse=1)
        self.shared, (trunk, actor, critic) = weights.shared, weights.layers
        relu = policy.activation_fn is nn.ReLU
        self._net = kernels.Network(weights.values, trunk, actor, critic, relu)
        self._rollout = SparseRows(n_steps * self._n_envs, policy.inputs)
        self._others = SparseRows(self._n_envs, policy.inputs)
        self._units = np.zeros((n_steps * self._n_envs, policy.memory_size), np.float32)

    def act(
        self, step: int, obs: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not step:
            padded, self._notes = (part.numpy()[0] for part in self._model._last_lstm_states.pi)
            self._last = padded[:, : self._policy.memory_size]
        count, fresh = self._n_envs, self._model._last_episode_starts
        self._notes[fresh] = 0
        self._policy.write_inputs(obs, self._notes, self._rollout, step * count)
        self._units[step * count : (step + 1) * count] = units = self._last.copy()
        logits, values = kernels.outputs(
            self._net, self._rollout.arrays, step * count, units, fresh
        )
        self._last[:] = units
        actions, log_probs = np.empty(count, np.int64), np.empty(count, np.float32)
        pick(logits, draws, actions, log_probs)
        return actions, values[:, 0], log_probs

    def values(self, obs: np.ndarray, envs: Sequence[int] | None = None) -> np.ndarray:
        own = np.arange(self._n_envs) if envs is None else envs
        self._policy.write_inputs(obs, self._notes[own], self._others, 0)
        going = np.zeros(len(obs), bool)  # The value after an ending is not used.
        return kernels.outputs(self._net, self._others.arrays, 0, self._last[own], going)[1][:, 0]

    def observations(self, steps: int) -> np.ndarray:
        size = self._policy.observation_space.shape[0]
        return self._rollout.dense(steps * self._n_envs)[:, :size]

    def update(
        self,
        buffer: RolloutBuffer,
        orders: np.ndarray,
        form: UpdateForm,
        settings: Hyperparameters[float],
    ) -> np.ndarray:
        length = len(self._units) // orders.shape[1]
        rows, targets, fresh = self._rollout.arrays, targets_of(buffer), buffer.episode_starts != 0

        def differentiate(firsts: np.ndarray) -> tuple[float, ...]:
            batch = (firsts + self._n_envs * np.arange(length)[:, None]).ravel()
            sequences = batch, self._units[firsts], fresh.ravel()[batch]
            gradient = self._weights.gradient
            return kernels.differentiate(
                self._net, rows, *sequences, targets, form, settings, gradient
            )

        batches = in_batches(orders, form.batch_size // length)
        return self._weights.train(self._rollout, batches, differentiate, settings)
