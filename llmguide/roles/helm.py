"""HELM (Paischer et al., 2022, arXiv:2205.12258): a frozen language model as a memory."""

from __future__ import annotations

from functools import cached_property
from typing import SupportsFloat, overload

import gymnasium as gym
import numpy as np
import torch
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector.utils import iterate
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from llmguide.arguments import number
from llmguide.core import InputError
from llmguide.models.tuning import SMALL_MODEL
from llmguide.roles.frozen_model import SlidingContexts
from llmguide.roles.memories import MemoryRole, ObservationJoiner

MAX_REMEMBERED = 20_000
MAX_INPUTS = 200_000


class HELM(MemoryRole):
    """Adds to each observation a frozen model's state after the episode's earlier ones.

    An observation o enters as Eᵀ softmax(β·cos(E, R·o)), where E is the model's token embeddings,
    and R is fixed and random. The reward is unchanged, and the policy needs this wrapper to act.

    Args:
        model: `hf:<model or folder>`. A server has no states to give.
        beta: β above. A large one gives the nearest token, and 0 gives the mean of all.
        window: How many of the latest observations the model attends to.
        pretrained: False draws the weights at random, as a control.
        seed: The seed of R, and of random weights. A saved policy needs the same one.
        device: Where the model runs: "auto", or a torch device such as "cpu" or "cuda:1".
    """

    def __init__(
        self,
        model: str = SMALL_MODEL,
        *,
        beta: float = 100.0,
        window: int = 64,
        pretrained: bool = True,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self._keep(locals())
        self._beta = number("beta", beta, 0, 1e9)
        super().__init__(model, pretrained, window, seed, device)
        self._projections: dict[int, torch.Tensor] = {}
        self._known: dict[bytes, torch.Tensor] = {}

    @overload
    def wrap(self, env: gym.Env) -> gym.Env: ...

    @overload
    def wrap(self, env: VecEnv) -> VecEnv: ...

    def wrap(self, env: gym.Env | VecEnv) -> gym.Env | VecEnv:
        """`env`, with flat observations that end in the model's state.

        Args:
            env: A gymnasium env, or an SB3 `VecEnv`, which is far quicker.
        """
        if isinstance(env, gym.Env):
            return _MemoryEnv(env, self)
        if not isinstance(env, VecEnv):
            raise InputError(f"Expected a gymnasium env or an SB3 VecEnv, not {env!r}.")
        return _MemoryVecEnv(env, self)

    def embed(self, rows: np.ndarray) -> torch.Tensor:
        """The embedding that stands for each observation.

        Args:
            rows: Flat observations, one in each row.
        """
        if len(self._known) > MAX_REMEMBERED:
            self._known.clear()
        keys, frozen = [row.tobytes() for row in rows], self.frozen
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in self._known}:
            flat = torch.as_tensor(np.stack(list(new.values())), device=frozen.device)
            queries = torch.nn.functional.normalize(flat @ self._projection(flat.shape[1]))
            shares = (self._beta * queries @ self._directions.T).softmax(1)
            self._known.update(zip(new, shares @ frozen.embeddings, strict=True))
        return torch.stack([self._known[key] for key in keys])

    @cached_property
    def _directions(self) -> torch.Tensor:
        return torch.nn.functional.normalize(self.frozen.embeddings)

    def _projection(self, size: int) -> torch.Tensor:
        if size > MAX_INPUTS:
            raise InputError(f"HELM takes up to {MAX_INPUTS:,} inputs, not {size:,}. Shrink them.")
        if size not in self._projections:
            shape, rng = (size, self.frozen.width), np.random.default_rng([self.frozen.seed, size])
            draws = rng.standard_normal(shape, np.float32)
            self._projections[size] = torch.as_tensor(draws, device=self.frozen.device)
        return self._projections[size]


class _MemoryEnv(gym.Wrapper, RecordConstructorArgs):
    def __init__(self, env: gym.Env, role: HELM) -> None:
        RecordConstructorArgs.__init__(self, role=role, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self.role, self._contexts = role, SlidingContexts(role.frozen, 1)
        self._joiner = ObservationJoiner(env.observation_space, role.frozen.width)
        self.observation_space = self._joiner.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._contexts.clear()
        self._last = self._joiner.flat(obs)
        return self._joiner.joined(self._last, self._joiner.blank), info

    def step(
        self, action: object
    ) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, object]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        (state,) = self._contexts.push(self.role.embed(self._last[None]))
        self._last = self._joiner.flat(obs)
        return self._joiner.joined(self._last, state), reward, terminated, truncated, info


class _MemoryVecEnv(VecEnvWrapper):
    def __init__(self, venv: VecEnv, role: HELM) -> None:
        self.role, self._contexts = role, SlidingContexts(role.frozen, venv.num_envs)
        self._joiner = ObservationJoiner(venv.observation_space, role.frozen.width)
        self._batched = gym.vector.utils.batch_space(venv.observation_space, venv.num_envs)
        super().__init__(venv, self._joiner.space)

    def reset(self) -> np.ndarray:
        self._contexts.clear()
        self._last = self._flat(self.venv.reset())
        return self._joiner.joined(self._last, np.tile(self._joiner.blank, (self.num_envs, 1)))

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        joiner, states = self._joiner, self._contexts.push(self.role.embed(self._last))
        for env in dones.nonzero()[0].tolist():
            final = joiner.flat(infos[env]["terminal_observation"])
            infos[env]["terminal_observation"] = joiner.joined(final, states[env])
        self._contexts.clear(dones)
        self._last, states[dones] = self._flat(obs), 0
        return joiner.joined(self._last, states), rewards, dones, infos

    def step_arrays(self, actions: np.ndarray, only: object = None) -> VecEnvStepReturn:
        """For llmguide's evaluations. One pass of the model serves all the envs."""
        return self.step(actions)

    def _flat(self, obs: object) -> np.ndarray:
        return np.stack([self._joiner.flat(each) for each in iterate(self._batched, obs)])
