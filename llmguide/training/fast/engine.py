"""What a learner asks of the code that runs its network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from llmguide.training.fast.shared_tensors import SharedTensors

Number = TypeVar("Number", float, Tensor)
"""One model's number, or a column with a row for each model of a stack."""


class Hyperparameters(NamedTuple, Generic[Number]):
    """The numbers of one update, which schedules and callbacks may change between updates.

    A limit that is not in use is infinite. RMSprop's `alpha` is `beta2`.
    """

    rate: Number
    beta1: Number
    beta2: Number
    eps: Number
    max_grad_norm: Number
    ent_coef: Number
    vf_coef: Number
    imitation: Number
    clip_range: Number
    clip_range_vf: Number
    max_kl: Number


class UpdateForm(NamedTuple):
    """What decides the steps of an update, as against the numbers in them.

    Attributes:
        clipped: Whether the objective is PPO's clipped one, or A2C's policy gradient.
        normalize_advantage: Whether each minibatch's advantages get mean 0 and deviation 1.
        batch_size: The samples in a minibatch.
        epochs: The passes over a rollout.
        barrier: Whether `ent_coef` weighs the mean log-probability of the actions, or the entropy.
    """

    clipped: bool
    normalize_advantage: bool
    batch_size: int
    epochs: int
    barrier: bool = False


class Losses(NamedTuple, Generic[Number]):
    """The figures of one minibatch, in the order in which engines report them."""

    policy: Number
    value: Number
    entropy: Number
    total: Number
    approx_kl: Number
    clip_fraction: Number


class Engine(Protocol):
    """Runs a policy and keeps a rollout's observations. Sample `step * n_envs + env` is a row."""

    @property
    def shared(self) -> SharedTensors: ...

    def act(
        self, step: int, obs: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keep `obs`; return the actions that uniform `draws` pick, values and log-probs."""

    def values(self, obs: np.ndarray, envs: Sequence[int] | None = None) -> np.ndarray:
        """Of the next observations of `envs`, or of all."""

    def observations(self, steps: int) -> np.ndarray:
        """A copy of the rows of the first `steps` steps."""

    def update(
        self,
        buffer: RolloutBuffer,
        orders: np.ndarray,
        form: UpdateForm,
        settings: Hyperparameters[float],
    ) -> np.ndarray:
        """Train for an epoch on each row of `orders`; return a row of `Losses` per minibatch."""
