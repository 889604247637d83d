"""What `llmguide.DQN` and `llmguide.SAC` share: how they store rewards, and how they draw them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, Self, cast

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.her.her_replay_buffer import HerReplayBuffer
from stable_baselines3.sac.policies import SACPolicy

from llmguide.envs.flat import Flattener
from llmguide.shaping.goal_envs import check_goal_env
from llmguide.training.guided import GuidedLearner
from llmguide.training.hindsight import ShapedHindsight
from llmguide.training.paying import LearnerRewards, adds_shaping
from llmguide.training.replay import Greedy, RewardParts, ShapedReplay, measures_again
from llmguide.training.replay_recipes import (
    BUFFER_BYTES,
    BUFFER_STEPS,
    LEARNING_RATES,
    RECIPES,
    RETURN_STEPS,
    ROLLOUT_STEPS,
    SHAPED_DISCOUNT,
    STEPS_PER_UPDATE,
    UNSHAPED_DISCOUNT,
)

_BATCHES_AVERAGED, _SCALE_SLACK = 500, 2


class ReplayLearner(GuidedLearner, OffPolicyAlgorithm):
    """A subclass gives `_algo`, `_value_networks` and `_update`.

    Attributes:
        reward_scale: The value networks learn the rewards times this, which keeps their root mean
            square near 1. One factor for all rewards changes no optimal policy.
        return_steps: The rewards that each target sums before it takes the value of a state.
        hindsight: The class and the arguments of its hindsight buffer, if it has one.
    """

    _algo: ClassVar[str]
    reward_scale, return_steps = 1.0, 1
    hindsight: tuple[type[HerReplayBuffer], dict[str, Any]] | None = None
    replay_buffer: ShapedReplay
    _mean_square, _batches = 0.0, 0
    _steps: _Steps | None = None

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        recipe, envs = dict[str, Any](RECIPES[self._algo]), getattr(env, "num_envs", 1)
        if not given.keys() & {"train_freq", "gradient_steps"}:
            recipe["train_freq"] = each = max(ROLLOUT_STEPS // envs, 1)
            recipe["gradient_steps"] = max(each * envs // STEPS_PER_UPDATE, 1)
        space = getattr(env, "observation_space", None)
        parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
        size = sum(
            math.prod(part.shape) * part.dtype.itemsize
            for part in parts
            if isinstance(part, gym.spaces.Box)
        )
        recipe["buffer_size"] = min(BUFFER_STEPS, BUFFER_BYTES // max(2 * size, 1))
        recipe["learning_rate"] = LinearSchedule(*LEARNING_RATES, end_fraction=1)
        recipe["policy_kwargs"] = {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}}
        own_draws = "n_steps" in given or given.get("optimize_memory_usage")
        if not own_draws and given.get("_init_setup_model", True):  # A saved one has its own.
            self.return_steps = RETURN_STEPS[self._algo]
        return recipe

    @property
    def first_discount(self) -> float:
        """Where the discount starts, unless the user chooses."""
        return UNSHAPED_DISCOUNT if self._shaped_env is None else SHAPED_DISCOUNT[self._algo]

    def _value_networks(self) -> Iterable[torch.nn.Module]:
        """Those that learn, and their targets."""
        raise NotImplementedError

    def _value_heads(self) -> list[torch.nn.Parameter]:
        layers = (
            [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
            for network in self._value_networks()
        )
        return [each for found in layers for last in found[-1:] for each in last.parameters()]

    def _prepare_new_policy(self) -> None:
        for weights in self._value_heads():  # Random values would drown the shaping.
            torch.nn.init.zeros_(weights)
        space = self.observation_space
        if isinstance(space, gym.spaces.Box) and self._vec_normalize_env is None:
            _fit_first_layers(self.policy, space)

    def _setup_model(self) -> None:
        if self.hindsight and self.replay_buffer_class is None and self.env is not None:
            self.replay_buffer_class, self.replay_buffer_kwargs = self.hindsight
        kind = self.replay_buffer_class
        if kind and issubclass(kind, HerReplayBuffer) and self.env is not None:
            check_goal_env(self.observation_space, self.env.has_attr("compute_reward"))
            self.hindsight = kind, self.replay_buffer_kwargs
        super()._setup_model()
        self._shape_buffer()

    def _shape_buffer(self) -> None:
        buffer: ReplayBuffer = self.replay_buffer
        layer = ShapedHindsight if isinstance(buffer, HerReplayBuffer) else ShapedReplay
        self.replay_buffer = layer.over(buffer, self)
        if self.env is not None:
            shapes = self._shaped_env is not None or adds_shaping(self.env)
            self.replay_buffer.follow(self.env, shapes)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        if self.hindsight and not isinstance(self.replay_buffer, HerReplayBuffer):
            kind, arguments = self.replay_buffer_class, self.replay_buffer_kwargs = self.hindsight
            sizes = self.buffer_size, self.observation_space, self.action_space
            where = {"env": self.env, "device": self.device, "n_envs": self.n_envs}
            self.replay_buffer = cast(Any, kind)(*sizes, **where, **arguments)
        self._shape_buffer()

    def load_replay_buffer(self, *args: Any, **kwargs: Any) -> None:
        super().load_replay_buffer(*args, **kwargs)
        self._shape_buffer()

    def save(self, *args: Any, **kwargs: Any) -> None:
        """SB3's `save`. The file names a plain buffer, since SB3 loads no other without an env."""
        own = self.replay_buffer_class, self.replay_buffer_kwargs
        if self.hindsight:
            self.replay_buffer_class, self.replay_buffer_kwargs = None, {}
        try:
            super().save(*args, **kwargs)
        finally:
            self.replay_buffer_class, self.replay_buffer_kwargs = own

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_steps"]

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        try:
            return super().learn(*args, **kwargs)
        finally:
            self._steps, self.replay_buffer.learning = None, False

    learn.__doc__ = GuidedLearner.learn.__doc__

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        reset_num_timesteps: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[int, BaseCallback]:
        self._shape_buffer()
        buffer, env = self.replay_buffer, self._shaped_env or self.env
        if isinstance(buffer, ShapedHindsight):
            buffer.check_relabelling()
        recalls = self._shaped_env is not None and measures_again(self._shaped_env)
        if env is not None and recalls and any(env.env_method("keep_inputs")):
            self._last_obs = None  # An episode that is under way has none.
        if (reset_num_timesteps or self._last_obs is None) and buffer.size():
            _end_episodes(buffer)
        found = super()._setup_learn(
            total_timesteps, callback, reset_num_timesteps, *args, **kwargs
        )
        self._steps, buffer.learning = _Steps(cast(VecEnv, env), recalls), True
        return found

    def collect_rollouts(self, env: VecEnv, *args: Any, **kwargs: Any) -> Any:
        return super().collect_rollouts(self._steps or env, *args, **kwargs)

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        *args: Any,
    ) -> None:
        self._check("an observation", new_obs.values() if isinstance(new_obs, dict) else [new_obs])
        self._check("a reward", [reward])
        if self._steps is not None:
            scaler = self._vec_normalize_env
            raw = scaler.get_original_reward() if scaler else None
            self.replay_buffer.coming = self._steps.parts(reward, raw)
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, *args)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        buffer = self.replay_buffer
        if isinstance(buffer, HerReplayBuffer) and not buffer.ep_length.any():
            return  # It draws from whole episodes only.
        self._update(gradient_steps, partial(self._draw, buffer, batch_size))
        self.logger.record("train/reward_scale", self.reward_scale)

    def _update(self, count: int, draw: Callable[..., Any]) -> None:
        """Take `count` gradient steps, each on a batch from `draw`."""
        raise NotImplementedError

    def _draw(self, buffer: ShapedReplay, size: int, policy: Greedy | None = None) -> Any:
        """A batch with scaled rewards. A buffer of the user's own class draws in its own way."""
        if self.return_steps > 1 and buffer._stock in (ReplayBuffer, DictReplayBuffer):
            batch = buffer.sample_returns(size, self._vec_normalize_env, self.return_steps, policy)
        else:
            batch = buffer.sample(size, self._vec_normalize_env)
        self._fit_scale(batch.rewards)
        return batch._replace(rewards=batch.rewards * self.reward_scale)

    def _fit_scale(self, rewards: torch.Tensor) -> None:
        """The values keep their meaning as the scale moves (van Hasselt et al., 2016, PopArt)."""
        self._batches += 1
        gap = float(rewards.double().square().mean()) - self._mean_square
        self._mean_square += gap / min(self._batches, _BATCHES_AVERAGED)
        if self._mean_square > 1e-24:
            factor = 1 / math.sqrt(self._mean_square) / self.reward_scale
            if self._batches == 1 or not 1 / _SCALE_SLACK < factor < _SCALE_SLACK:
                self.reward_scale *= factor
                if self._n_updates:
                    self._rescale(factor)

    def _rescale(self, factor: float) -> None:
        for weights in self._value_heads():
            weights.data.mul_(factor)


def _fit_first_layers(policy: BasePolicy, space: gym.spaces.Box) -> None:
    """Start as if the observations were scaled as `llmguide.make` scales them.

    An input with a narrow range, such as MountainCar's speed, would otherwise long go unseen.
    """
    plain = type(policy) in (DQNPolicy, SACPolicy) and not is_image_space(space)
    if not (plain and policy.features_extractor_class is FlattenExtractor):
        return
    flat = Flattener(space)
    middle, half = (torch.tensor(each, device=policy.device) for each in (flat.middle, flat.half))
    for network in policy.modules():
        first = next(network.children(), None) if isinstance(network, torch.nn.Sequential) else None
        if isinstance(first, torch.nn.Linear):  # A critic's has the action after the observation.
            first.weight.data[:, : len(half)] /= half.float()
            first.bias.data -= first.weight.data[:, : len(half)] @ middle.float()


def _end_episodes(buffer: ShapedReplay) -> None:
    """The envs are about to be reset, and no return or goal may reach past that."""
    if buffer.handle_timeout_termination:
        for env in (buffer.dones[buffer.pos - 1] == 0).nonzero()[0].tolist():
            buffer.dones[buffer.pos - 1, env] = buffer.timeouts[buffer.pos - 1, env] = 1
            if isinstance(buffer, HerReplayBuffer):
                buffer._compute_episode_length(env)


class _Steps(VecEnvWrapper):
    """Outermost, it notes what each reward is made of."""

    def __init__(self, venv: VecEnv, recalls: bool) -> None:
        super().__init__(venv)
        self._present = venv.env_method("present_inputs") if recalls else None

    def reset(self) -> VecEnvObs:
        raise NotImplementedError("The learner resets its own env, and this only steps it.")

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._rewards, self._inputs = rewards.copy(), np.full((self.num_envs, 2), None, object)
        for env, before in enumerate(self._present or ()):
            assert self._present is not None
            after = infos[env]["llmguide"].get("inputs")
            if before and after and before[0] == after[0]:
                after = before[0], after[1]  # A worker sends a copy of the episode's each time.
            self._inputs[env, 0], self._inputs[env, 1] = before, after
            if dones[env]:
                after = self.venv.env_method("present_inputs", indices=env)[0]
            self._present[env] = after
        return obs, rewards, dones, infos

    def parts(self, final: np.ndarray, raw: np.ndarray | None) -> RewardParts:
        """`final` are the rewards once callbacks have added theirs, and `raw` are unnormalised."""
        bonus, shaped = final - self._rewards, self.venv
        if isinstance(shaped, LearnerRewards):
            task, own_bonus, potentials = shaped.parts
            return RewardParts(task, bonus + own_bonus, potentials, self._inputs)
        unknown = np.full((self.num_envs, 2), np.nan)
        return RewardParts(self._rewards if raw is None else raw, bonus, unknown, self._inputs)
