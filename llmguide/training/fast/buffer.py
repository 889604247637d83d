"""A rollout buffer that leaves the observations with the engine that saw them."""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import cached_property

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from llmguide.abstractions.jit import kernel


class LeanBuffer(RolloutBuffer):
    """SB3's buffer after `reset`. After `begin`, observations are fetched only if someone asks."""

    _fetch: Callable[[int], np.ndarray]

    def begin(self, fetch: Callable[[int], np.ndarray]) -> None:
        """Start a rollout whose first n steps have the observations `fetch(n)`."""
        self._fetch = fetch
        vars(self).pop("observations", None)
        shape = (self.buffer_size, self.n_envs)
        self.actions = np.zeros((*shape, 1), self.action_space.dtype)
        numbers = np.zeros((6, *shape), np.float32)
        self.rewards, self.episode_starts, self.values = numbers[0], numbers[1], numbers[2]
        self.log_probs, self.advantages, self.returns = numbers[3], numbers[4], numbers[5]
        self.advice = np.zeros(shape, np.int64)  # As `Imitation` writes it.
        self.pos, self.full, self.generator_ready = 0, False, False

    def append(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        episode_starts: np.ndarray | None,
        values: np.ndarray,
        log_probs: np.ndarray,
    ) -> None:
        """`add`, for a rollout started by `begin`."""
        vars(self).pop("observations", None)
        step = self.pos
        self.actions[step, :, 0] = actions
        self.rewards[step] = rewards
        self.episode_starts[step] = episode_starts
        self.values[step] = values
        self.log_probs[step] = log_probs
        self.pos += 1
        self.full = self.pos == self.buffer_size

    @cached_property
    def observations(self) -> np.ndarray:  # type: ignore[override]
        shape = (self.n_envs, *self.obs_shape)
        dense = np.zeros((self.buffer_size, *shape), self.observation_space.dtype)
        dense[: self.pos] = self._fetch(self.pos).reshape(self.pos, *shape)
        return dense

    @property
    def untouched(self) -> bool:
        """Whether the engine still holds the only copy of the observations."""
        return "observations" not in vars(self)

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        # SB3 looks in the instance's dictionary, which the property fills.
        self.observations  # noqa: B018
        return super().get(batch_size)

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        _estimate_advantages(
            self.rewards,
            self.values,
            self.episode_starts,
            last_values.numpy(force=True).reshape(self.n_envs),
            dones.astype(np.float32),
            float(self.gamma),
            float(self.gae_lambda),
            self.advantages,
        )
        self.returns = self.advantages + self.values

    def explained_variance(self) -> float:
        return float(_explained_variance(self.values.ravel(), self.returns.ravel()))


@kernel
def _estimate_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    last_values: np.ndarray,
    dones: np.ndarray,
    gamma: float,
    gae_lambda: float,
    advantages: np.ndarray,
) -> None:
    """Generalised advantage estimation: A(t) = δ(t) + γλ·A(t + 1) within an episode."""
    last = len(rewards) - 1
    for step in range(last, -1, -1):
        for env in range(rewards.shape[1]):
            if step == last:
                ended, ahead = dones[env], last_values[env]
            else:
                ended = starts[step + 1, env]
                ahead = values[step + 1, env] + gae_lambda * advantages[step + 1, env]
            target = rewards[step, env] + gamma * (1 - ended) * ahead
            advantages[step, env] = target - values[step, env]


@kernel
def _explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    variance = returns.var()
    return np.nan if variance == 0 else 1 - (returns - values).var() / variance
