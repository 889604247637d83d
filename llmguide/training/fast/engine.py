"""What a learner asks of the code that runs its network."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from llmguide.training.fast.shared_tensors import SharedTensors


class Hyperparameters(NamedTuple):
    """The numbers of one update, which schedules and callbacks may change between updates.

    A limit that is not in use is infinite. RMSprop's `alpha` is `beta2`.
    """

    rate: float
    beta1: float
    beta2: float
    eps: float
    max_grad_norm: float
    ent_coef: float
    vf_coef: float
    clip_range: float
    clip_range_vf: float
    max_kl: float


class UpdateForm(NamedTuple):
    """The form of an update. `clipped` picks PPO's surrogate over A2C's policy gradient."""

    clipped: bool
    normalize_advantage: bool
    batch_size: int
    epochs: int


class Losses(NamedTuple):
    """The figures of one minibatch, in the order in which engines report them."""

    policy: float
    value: float
    entropy: float
    total: float
    approx_kl: float
    clip_fraction: float


class Engine(Protocol):
    """Runs a policy and keeps a rollout's observations. Sample `step * n_envs + env` is a row."""

    @property
    def shared(self) -> SharedTensors: ...

    def act(
        self, step: int, obs: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keep `obs`; return the actions that uniform `draws` pick, values and log-probs."""

    def values(self, obs: np.ndarray) -> np.ndarray: ...

    def observations(self, steps: int) -> np.ndarray:
        """A copy of the rows of the first `steps` steps."""

    def update(
        self, buffer: RolloutBuffer, orders: np.ndarray, form: UpdateForm, settings: Hyperparameters
    ) -> np.ndarray:
        """Train for an epoch on each row of `orders`; return a row of `Losses` per minibatch."""
