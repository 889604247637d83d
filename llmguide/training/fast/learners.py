"""PPO and A2C that hand collection and updates to an engine, and are SB3's in all else."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnv

from llmguide.training.fast.buffer import LeanBuffer
from llmguide.training.fast.engine import Engine, Losses, Recipe, Settings
from llmguide.training.fast.mlp_engine import MlpEngine, is_plain_mlp
from llmguide.training.fast.rollout import Rollout
from llmguide.training.fast.sharing import has_plain_optimiser, optimiser_settings, own_copies
from llmguide.training.fast.torch_engine import TorchEngine, is_plain_actor_critic


class FastLearner(OnPolicyAlgorithm):
    """What `FastPPO` and `FastA2C` have in common."""

    rollout_buffer: LeanBuffer
    _engine: Engine | None = None
    _rng: np.random.Generator

    @property
    def path(self) -> str:
        """The code that would train this model as it stands: "compiled", "torch" or "stock"."""
        if not (
            type(self.rollout_buffer) is LeanBuffer
            and type(self.policy.action_dist) is CategoricalDistribution
            and has_plain_optimiser(self.policy)
        ):
            return "stock"
        if is_plain_mlp(self.policy):
            return "compiled"
        return "torch" if is_plain_actor_critic(self.policy) else "stock"

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        # gymnasium gives the first env the stream of `seed` itself, so take another.
        entropy = np.random.randint(2**31) if seed is None else seed
        self._rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(1,)))

    def _setup_model(self) -> None:
        self._drop_engine()
        super()._setup_model()
        if (
            self.rollout_buffer_class is RolloutBuffer
            and isinstance(self.observation_space, spaces.Box)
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
        """SB3's `learn`, with the same arguments."""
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
        buffer = self.rollout_buffer
        if self._engine is None or not self._engine.sharing.intact():
            self._drop_engine()
            self._engine = self._make_engine()
        engine = self._engine
        if engine is None or rollout_buffer is not buffer or n_rollout_steps != buffer.buffer_size:
            self._drop_engine()
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

        buffer.begin(engine.observations)
        rollout = Rollout(self, env, callback, buffer, engine.values)
        for step, draws in enumerate(self._draws()):
            if not rollout.step(*engine.act(step, np.asarray(self._last_obs), draws)):
                return False
        rollout.finish(engine.values(np.asarray(self._last_obs)))
        return True

    def train(self) -> None:
        engine = self._engine
        if engine is None or not (self.rollout_buffer.untouched and engine.sharing.intact()):
            self._drop_engine()
            super().train()
            return
        recipe, settings = self._recipe(), self._settings()
        history = engine.update(self.rollout_buffer, self._orders(recipe), recipe, settings)
        self._record(history, settings)

    def sample(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Actions as `predict` draws them. While the compiled path trains, it is much quicker."""
        if isinstance(self._engine, MlpEngine) and self._engine.sharing.intact():
            return self._engine.sample(obs, rng.random(len(obs), np.float32))
        return self.predict(obs)[0]

    def get_parameters(self) -> dict[str, dict]:
        """Copies of the weights and optimiser state, which may live in an engine's memory."""
        parameters = super().get_parameters()
        weights, optimiser = parameters["policy"], parameters["policy.optimizer"]
        weights.update(own_copies(weights))
        optimiser["state"] = {i: own_copies(state) for i, state in optimiser["state"].items()}
        return parameters

    def _maybe_recommend_cpu(self, mlp_class_name: str = "ActorCriticPolicy") -> None:
        # SB3 goes by the policy's class, and so takes "MlpPolicy" with a CNN extractor for an MLP.
        if isinstance(self.policy.features_extractor, FlattenExtractor):
            super()._maybe_recommend_cpu(mlp_class_name)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_engine", "_rng"]

    def _make_engine(self) -> Engine | None:
        path, buffer = self.path, self.rollout_buffer
        if path == "stock":
            return None
        engine = MlpEngine if path == "compiled" else TorchEngine
        return engine(self.policy, buffer.buffer_size, buffer.n_envs)

    def _drop_engine(self) -> None:
        if self._engine is not None:
            self._engine.sharing.end()
            self._engine = None
            # It may be the env's own buffer.
            self._last_obs = None if self._last_obs is None else self._last_obs.copy()

    def _draws(self) -> np.ndarray:
        """A uniform number for each action of a rollout."""
        return self._rng.random((self.rollout_buffer.buffer_size, self.n_envs), np.float32)

    def _orders(self, recipe: Recipe) -> np.ndarray:
        """The order of the samples in each epoch."""
        size = self.rollout_buffer.values.size
        if not recipe.clipped:
            return np.arange(size)[None]
        return np.stack([self._rng.permutation(size) for _ in range(recipe.epochs)])

    def _settings(self) -> Settings:
        """Advance the schedules, and gather the numbers of the next update."""
        self._update_learning_rate(self.policy.optimizer)
        return Settings(
            *optimiser_settings(self.policy.optimizer),
            float(self.max_grad_norm),
            float(self.ent_coef),
            float(self.vf_coef),
            *self._limits(),
        )

    @abstractmethod
    def _recipe(self) -> Recipe: ...

    @abstractmethod
    def _limits(self) -> tuple[float, float, float]:
        """The last three fields of `Settings`."""

    @abstractmethod
    def _record(self, history: np.ndarray, settings: Settings) -> None:
        """Count and log an update under SB3's names, from the `Losses` of its minibatches."""


class FastPPO(FastLearner, PPO):
    """SB3's PPO, with the same arguments and saved files, and less time spent per step."""

    def _recipe(self) -> Recipe:
        size = self.rollout_buffer.values.size
        batch_size = min(int(self.batch_size or size), size)
        return Recipe(True, bool(self.normalize_advantage), batch_size, int(self.n_epochs))

    def _limits(self) -> tuple[float, float, float]:
        schedules: list[Any] = [self.clip_range, self.clip_range_vf]
        clip_range, clip_range_vf = (
            math.inf if schedule is None else float(schedule(self._current_progress_remaining))
            for schedule in schedules
        )
        max_kl = math.inf if self.target_kl is None else 1.5 * float(self.target_kl)
        return clip_range, clip_range_vf, max_kl

    def _record(self, history: np.ndarray, settings: Settings) -> None:
        per_epoch = math.ceil(self.rollout_buffer.values.size / self._recipe().batch_size)
        epochs = math.ceil(len(history) / per_epoch)
        self._n_updates += epochs
        mean, last = Losses(*history.mean(0).tolist()), Losses(*history[-1].tolist())
        last_epoch = Losses(*history[(epochs - 1) * per_epoch :].mean(0).tolist())
        if self.verbose >= 1 and last.approx_kl > settings.max_kl:
            print(f"Update ended in epoch {epochs}: KL {last.approx_kl:.3g} is past target_kl")

        record = self.logger.record
        record("train/entropy_loss", mean.entropy)
        record("train/policy_gradient_loss", mean.policy)
        record("train/value_loss", mean.value)
        record("train/approx_kl", last_epoch.approx_kl)
        record("train/clip_fraction", mean.clip_fraction)
        record("train/loss", last.total)
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/clip_range", settings.clip_range)
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", settings.clip_range_vf)


class FastA2C(FastLearner, A2C):
    """SB3's A2C, with the same arguments and saved files, and less time spent per step."""

    def _recipe(self) -> Recipe:
        return Recipe(False, bool(self.normalize_advantage), self.rollout_buffer.values.size, 1)

    def _limits(self) -> tuple[float, float, float]:
        return math.inf, math.inf, math.inf

    def _record(self, history: np.ndarray, settings: Settings) -> None:
        self._n_updates += 1
        losses = Losses(*history[0].tolist())
        record = self.logger.record
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/entropy_loss", losses.entropy)
        record("train/policy_loss", losses.policy)
        record("train/value_loss", losses.value)
