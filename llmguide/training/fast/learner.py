"""An on-policy learner that hands collection and updates to an engine, and is SB3's in all else."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnv

from llmguide.training.fast.buffer import LeanBuffer
from llmguide.training.fast.engine import Engine, Hyperparameters, UpdateForm
from llmguide.training.fast.graphs import GraphUse
from llmguide.training.fast.hooks import Hooks
from llmguide.training.fast.mlp_engine import MlpEngine, is_plain_mlp
from llmguide.training.fast.rollout import Rollout
from llmguide.training.fast.shared_tensors import (
    contiguous_copies,
    has_plain_optimiser,
    optimiser_settings,
)
from llmguide.training.fast.torch_engine import TorchEngine, is_plain_actor_critic
from llmguide.training.stepping import steps_by_arrays

_READ = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete)


class FastLearner(OnPolicyAlgorithm):
    """The base of `llmguide.PPO` and `llmguide.A2C`, which say what an update is."""

    rollout_buffer: LeanBuffer
    _engine: Engine | None = None
    _rng: np.random.Generator
    _shaped_env: VecEnv | None
    _graph_use: GraphUse
    _imitation: float
    _updating: Callable[[], AbstractContextManager[None]]
    _picks: np.ndarray | None = None
    _barrier = False
    """Within `_updating`, these two may have the rows to learn from, and change the loss."""

    @property
    def path(self) -> str:
        """The code that would train this model as it stands: "compiled", "torch" or "stock"."""
        if not (
            type(self.rollout_buffer) is LeanBuffer
            and type(self.policy.action_dist) is CategoricalDistribution
            and has_plain_optimiser(self.policy)
            and not Hooks(self.policy).anywhere()
        ):
            return "stock"
        if is_plain_mlp(self.policy):
            return "compiled"
        boxed = isinstance(self.observation_space, spaces.Box)
        return "torch" if boxed and is_plain_actor_critic(self.policy) else "stock"

    @property
    def cuda_graphs(self) -> dict[str, Any]:
        """Whether its training `used` CUDA graphs throughout, or else the `reason` why not."""
        return self._graph_use.record(self.device)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        # gymnasium gives the first env the stream of `seed` itself, so take another.
        entropy = np.random.randint(2**31) if seed is None else seed
        self._rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(1,)))

    def _setup_model(self) -> None:
        self._drop_engine()
        self._graph_use = GraphUse()
        super()._setup_model()
        if (
            self.rollout_buffer_class is RolloutBuffer
            and isinstance(self.observation_space, _READ)
            and isinstance(self.action_space, spaces.Discrete)
        ):
            self.rollout_buffer = LeanBuffer(
                self.n_steps,
                self.observation_space,
                self.action_space,
                device=self.device,
                gamma=self.gamma,
                gae_lambda=self.gae_lambda,
                n_envs=self.n_envs,
            )

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        try:
            return super().learn(*args, **kwargs)
        finally:
            self._drop_engine()

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
    ) -> bool:
        buffer, shaped = self.rollout_buffer, self._shaped_env or env
        if self._engine is None or not self._engine.shared.intact():
            self._drop_engine()
            self._engine = self._make_engine()
        engine = self._engine
        if engine is None or rollout_buffer is not buffer or n_rollout_steps != buffer.buffer_size:
            self._drop_engine()
            return super().collect_rollouts(shaped, callback, rollout_buffer, n_rollout_steps)

        buffer.begin(engine.observations)
        stepped = env if steps_by_arrays(env, callback) else shaped
        rollout = Rollout(self, stepped, callback, buffer, engine.values)
        for step, draws in enumerate(self._draws()):
            if not rollout.step(*engine.act(step, np.asarray(self._last_obs), draws)):
                return False
        rollout.finish(engine.values(np.asarray(self._last_obs)))
        return True

    def train(self) -> None:
        engine = self._engine
        if engine is None or not (self.rollout_buffer.untouched and engine.shared.intact()):
            if engine is not None:
                self._hand_over_rollout()
            self._drop_engine()
            self._graph_use.miss("An update took the stock path, which is SB3's own code.")
            super().train()
            return
        form, settings = self._update_form(), self._hyperparameters()
        history = engine.update(self.rollout_buffer, self._orders(form), form, settings)
        self._record(history, settings)

    def sample(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Actions as `predict` draws them. While the compiled path trains, it is much quicker.

        Args:
            obs: A batch of observations.
            rng: The source of the compiled path's draws. The other paths draw from torch's.
        """
        if isinstance(self._engine, MlpEngine) and self._engine.shared.intact():
            return self._engine.sample(obs, rng.random(len(obs), np.float32))
        return self.predict(obs)[0]

    def get_parameters(self) -> dict[str, dict]:
        """Copies of the weights and optimiser state, which may live in an engine's memory."""
        parameters = super().get_parameters()
        weights, optimiser = parameters["policy"], parameters["policy.optimizer"]
        weights.update(contiguous_copies(weights))
        optimiser["state"] = {
            i: contiguous_copies(state) for i, state in optimiser["state"].items()
        }
        return parameters

    def _maybe_recommend_cpu(self, mlp_class_name: str = "ActorCriticPolicy") -> None:
        # SB3 goes by the policy's class, and so takes "MlpPolicy" with a CNN extractor for an MLP.
        if isinstance(self.policy.features_extractor, FlattenExtractor):
            super()._maybe_recommend_cpu(mlp_class_name)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_engine", "_graph_use", "_rng"]

    def _make_engine(self) -> Engine | None:
        path, buffer = self.path, self.rollout_buffer
        if path == "stock":
            return None
        if path == "compiled":
            return MlpEngine(self.policy, buffer.buffer_size, buffer.n_envs)
        return TorchEngine(self.policy, buffer.buffer_size, buffer.n_envs, self._graph_use)

    def _hand_over_rollout(self) -> None:
        """Before the stock update learns from a rollout that an engine has collected."""

    def _drop_engine(self) -> None:
        if self._engine is not None:
            self._engine.shared.end()
            self._engine = None
            # It may be the env's own buffer.
            self._last_obs = None if self._last_obs is None else self._last_obs.copy()

    def _draws(self) -> np.ndarray:
        """A uniform number for each action of a rollout."""
        return self._rng.random((self.rollout_buffer.buffer_size, self.n_envs), np.float32)

    def _orders(self, form: UpdateForm) -> np.ndarray:
        """The order of the samples in each epoch."""
        size = self.rollout_buffer.values.size
        rows = np.arange(size) if self._picks is None else self._picks
        if not form.clipped:
            return rows[None]
        return np.stack([rows[self._rng.permutation(size)] for _ in range(form.epochs)])

    def _hyperparameters(self) -> Hyperparameters[float]:
        """Advance the schedules, and gather the numbers of the next update."""
        self._update_learning_rate(self.policy.optimizer)
        return Hyperparameters(
            *optimiser_settings(self.policy.optimizer),
            float(self.max_grad_norm),
            float(self.ent_coef),
            float(self.vf_coef),
            float(self._imitation),
            *self._limits(),
        )

    @abstractmethod
    def _update_form(self) -> UpdateForm: ...

    @abstractmethod
    def _limits(self) -> tuple[float, float, float]:
        """The last three fields of `Hyperparameters`."""

    @abstractmethod
    def _record(self, history: np.ndarray, settings: Hyperparameters[float]) -> None:
        """Count and log an update under SB3's names, from the `Losses` of its minibatches."""
