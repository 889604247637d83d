"""Tabular Q-learning, with as much of SB3's interface as `train` and its callbacks use."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.logger import Logger

from llmguide.core import InputError
from llmguide.outputs import own_file, replacing
from llmguide.training.q_settings import QSettings
from llmguide.training.stepping import steps_by_arrays

FORMAT_VERSION, MARK = 1, b"version.npy"
MAX_ENTRIES = 20_000_000
_ROLLOUT, _MEMORY, _MAX_BYTES = 16, 100_000, 2**30

Transition = tuple[list[float], int, float, list[float] | None]


class TabularQ:
    """Q(s, a) += rate · (r + γ·max Q(s′, ·) − Q(s, a)), with a row for each distinct observation.

    The chance of a random action falls in a straight line from `initial_epsilon` to `epsilon` over
    `exploration_steps`, whatever the rewards are. Ties are broken at random. After each step,
    `replay` of the last 100,000 transitions are learnt again.

    Args:
        env: One with discrete actions. To learn, it must be from `make_vec`.
        gamma: The discount.
        seed: Of the random actions, the ties and the replay.
        learning_rate: The rate above.
        epsilon: The final chance of a random action.
        initial_epsilon: The first chance of a random action.
        exploration_steps: The steps over which that chance falls.
        initial_q: The value of an action that has not been tried.
        replay: How many old transitions are learnt again after each step.
    """

    device = torch.device("cpu")
    _rows: list[list[float]] | None = None
    """While it learns: those of the envs' present states."""

    def __init__(
        self,
        env: Any,
        gamma: float = 0.99,
        seed: int = 0,
        learning_rate: float = 1.0,
        epsilon: float = 0.0,
        initial_epsilon: float = 0.0,
        exploration_steps: int = 1,
        initial_q: float = 0.0,
        replay: int = 0,
    ) -> None:
        if not isinstance(env.action_space, spaces.Discrete):
            raise InputError(f"Tabular Q needs discrete actions, not {env.action_space}. Use PPO.")
        self.env, self.gamma, self.num_timesteps = env, gamma, 0
        chosen = QSettings(
            learning_rate=learning_rate,
            epsilon=epsilon,
            initial_epsilon=initial_epsilon,
            exploration_steps=exploration_steps,
            initial_q=initial_q,
            replay=replay,
        )
        self._settings, self._blank = chosen, [chosen.initial_q] * int(env.action_space.n)
        self._first, self._shape = int(env.action_space.start), env.observation_space.shape
        self._memory: list[Transition] = []
        self.table: dict[bytes, list[float]] = {}
        self.logger = Logger(None, [])
        self.set_random_seed(seed)

    def set_random_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))

    def get_env(self) -> Any:
        return self.env

    def values(self, obs: np.ndarray) -> list[float]:
        """The row of one observation, which can be changed in place."""
        key = np.asarray(obs, np.float32).tobytes()
        if key not in self.table:
            if len(self.table) * (len(self._blank) + len(key) // 32) > MAX_ENTRIES:
                raise InputError(
                    f"The Q table is full at {len(self.table):,} distinct observations. Use PPO."
                )
            self.table[key] = self._blank.copy()
        return self.table[key]

    def update(self, transitions: Iterable[Transition]) -> None:
        """Each has a row, an action's index, the reward, and the next row unless it truly ended."""
        rate, gamma = self._settings.learning_rate, self.gamma
        for row, index, reward, ahead in transitions:
            target = reward if ahead is None else reward + gamma * max(ahead)
            row[index] += rate * (target - row[index])

    def learn(
        self, total_timesteps: int, callback: list[BaseCallback], reset_num_timesteps: bool = True
    ) -> Self:
        self.num_timesteps *= not reset_num_timesteps
        end, callbacks = self.num_timesteps + total_timesteps, CallbackList(callback)
        callbacks.init_callback(self)  # type: ignore[arg-type]
        self._rows = rows = self._rows or list(map(self.values, self.env.reset()))
        callbacks.on_training_start({}, {})
        try:
            while self.num_timesteps < end:
                callbacks.on_rollout_start()
                if not all(self._step(rows, callbacks) for _ in range(_ROLLOUT)):
                    break
                callbacks.on_rollout_end()
        finally:
            self._rows = None
        callbacks.on_training_end()
        return self

    def _step(self, rows: list[list[float]], callbacks: CallbackList) -> bool:
        start, end = self._settings.initial_epsilon, self._settings.epsilon
        epsilon = start + (end - start) * min(
            self.num_timesteps / self._settings.exploration_steps, 1
        )
        draws = zip(rows, self._rng.random((len(rows), 2)).tolist(), strict=True)
        picks = [int(u * len(row)) if v < epsilon else _best(row, u) for row, (u, v) in draws]
        actions = np.array(picks) + self._first
        quick = steps_by_arrays(self.env, callbacks)
        obs, rewards, dones, infos = (self.env.step_arrays if quick else self.env.step)(actions)
        self.num_timesteps += len(rows)
        step = {
            "actions": actions,
            "new_obs": obs,
            "rewards": rewards,
            "dones": dones,
            "infos": infos,
        }
        callbacks.update_locals(step)
        if not callbacks.on_step():
            return False
        for env, (reward, done) in enumerate(zip(rewards.tolist(), dones.tolist(), strict=True)):
            row, rows[env] = rows[env], self.values(obs[env])
            ahead: list[float] | None = rows[env]
            if done:
                cut_short = infos[env]["TimeLimit.truncated"]
                ahead = self.values(infos[env]["terminal_observation"]) if cut_short else None
            self._memory.append((row, picks[env], reward, ahead))
        memory, count = self._memory, len(rows)
        again = self._rng.integers(1, min(len(memory), _MEMORY) + 1, count * self._settings.replay)
        self.update(memory[-back] for back in (*range(count, 0, -1), *again.tolist()))
        if len(memory) > 2 * _MEMORY + count:
            del memory[:_MEMORY]
        return True

    def sample(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The best action for each observation."""
        rows = (self.table.get(each.tobytes(), self._blank) for each in np.asarray(obs, np.float32))
        return np.array(list(map(_best, rows, rng.random(len(obs))))) + self._first

    def predict(self, obs: np.ndarray, deterministic: bool = False) -> tuple[np.ndarray, None]:
        """The best action for one observation, or for each of a batch.

        Args:
            obs: As the env gives it.
            deterministic: Break ties in the same way each time.
        """
        rng = np.random.default_rng(0) if deterministic else self._rng
        actions = self.sample(np.reshape(obs, (-1, *self._shape)), rng)
        return actions[0] if np.shape(obs) == self._shape else actions, None

    def save(self, path: str | os.PathLike[str]) -> None:
        seen = np.frombuffer(b"".join(self.table), np.float32).reshape(-1, *self._shape)
        values = np.reshape(list(self.table.values()), (-1, len(self._blank)))
        with replacing(own_file(path, MARK)) as partial, partial.open("wb") as file:
            np.savez_compressed(file, version=FORMAT_VERSION, observations=seen, values=values)

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: Any) -> Self:
        """A saved table, to act in `env`.

        Args:
            path: A file that `save` wrote, such as a run's model.zip.
            env: An env with the same spaces, as from `llmguide.make`.
        """
        model = cls(env)
        seen, values = read_table(path)
        if (seen.shape[1:], values.shape[1]) != (model._shape, len(model._blank)):
            raise InputError(f"{path} is for other spaces. Build the env with llmguide.make.")
        model.table = {obs.tobytes(): row for obs, row in zip(seen, values.tolist(), strict=True)}
        return model


def read_table(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """A saved table's observations, and a whole row of values for each."""
    try:
        with zipfile.ZipFile(path := os.path.expanduser(path)) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MAX_BYTES:
                raise ValueError("it holds over 1 GiB, the limit")
        with np.load(path) as saved:
            if (version := int(saved["version"])) == FORMAT_VERSION:
                seen = saved["observations"].astype(np.float32, casting="same_kind")
                values = saved["values"].astype(float, casting="same_kind")
    except Exception as error:  # Damaged files surface as many unrelated types.
        raise InputError(
            f"{path} is damaged, or is not a saved Q table ({error}). Check the path."
        ) from None
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade llmguide.")
    if values.ndim != 2 or seen.shape[:1] != values.shape[:1] or not np.isfinite(values).all():
        raise InputError(
            f"{path} is damaged: it lacks a row of numbers for some observation. Use another copy."
        )
    return seen, values


def _best(row: list[float], draw: float) -> int:
    top = max(row)
    if row.count(top) == 1:
        return row.index(top)
    ties = [index for index, value in enumerate(row) if value == top]
    return ties[int(draw * len(ties))]
