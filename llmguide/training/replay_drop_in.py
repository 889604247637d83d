"""`llmguide.DQN` and `llmguide.SAC`, which `train` and users' own scripts both build."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from llmguide.core import InputError
from llmguide.training.replay_learner import ReplayLearner
from llmguide.training.replay_recipes import GAP_WIDENING


class DQN(ReplayLearner, sb3.DQN):
    """SB3's DQN, with the recipe of `train` as its defaults, and replay that is shaped when drawn.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its buffer keeps
    the task's rewards, `learn` raises the discount, and `ep_rew_mean` is the task's own return.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them. Its actions are discrete.
        *args: SB3's other arguments, in SB3's order.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's, which
            the manual's page on replay lists. `gamma` is the one that `wrap` was given. With
            `replay_buffer_class=HerReplayBuffer`, a relabelled transition is shaped for its new
            goal.
    """

    _algo = "dqn"

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        _check_actions(env, spaces.Discrete, "DQN", "llmguide.SAC")
        return super()._recipe(env, given)

    def _value_networks(self) -> Iterable[torch.nn.Module]:
        return self.q_net, self.q_net_target

    def _update(self, count: int, draw: Callable[..., Any]) -> None:
        """Double DQN (van Hasselt, Guez and Silver, 2016), with a squared error.

        Shaped values lie near 0, so the upward bias of SB3's maximum soon makes going on look
        better than winning. Its Huber loss would play down rare outcomes, once rewards are scaled.
        As the discount rises, a wasted step comes to cost less than the network's error. So the
        gap to the best action is widened, which keeps that action (Bellemare et al., 2016).
        """
        self._update_learning_rate(optimiser := self.policy.optimizer)
        losses, widening = [], GAP_WIDENING * (self.discount_risen or 0)
        for _ in range(count):
            self.policy.set_training_mode(False)
            with torch.no_grad():
                batch = draw(lambda obs: self.q_net(obs).argmax(1).cpu().numpy())
                best = self.q_net(batch.next_observations).argmax(1, keepdim=True)
                ahead = self.q_net_target(batch.next_observations).gather(1, best)
                target = batch.rewards + (1 - batch.dones) * batch.discounts * ahead
                now, taken = self.q_net_target(batch.observations), batch.actions.long()
                target -= widening * (now.amax(1, keepdim=True) - now.gather(1, taken))
            self.policy.set_training_mode(True)
            values = self.q_net(batch.observations).gather(1, taken)
            loss = 0.5 * torch.nn.functional.mse_loss(values, target.to(values.dtype))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.q_net.parameters(), self.max_grad_norm)
            optimiser.step()
            losses.append(loss.item())
        self._n_updates += count
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", np.mean(losses))

    def sample(self, obs: Any, rng: np.random.Generator) -> np.ndarray:
        """Actions for an evaluation: the best, but for the exploration that training ends with.

        Args:
            obs: A batch of observations.
            rng: The source of the draws.
        """
        best = self.predict(obs, deterministic=True)[0]
        random = rng.integers(cast(spaces.Discrete, self.action_space).n, size=len(best))
        return np.where(rng.random(len(best)) < self.exploration_final_eps, random, best)


class SAC(ReplayLearner, sb3.SAC):
    """SB3's SAC, with the recipe of `train` as its defaults, and replay that is shaped when drawn.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its buffer keeps
    the task's rewards, `learn` raises the discount, and `ep_rew_mean` is the task's own return.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them. Its actions are continuous.
        *args: SB3's other arguments, in SB3's order.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's, which
            the manual's page on replay lists. `gamma` is the one that `wrap` was given. With
            `replay_buffer_class=HerReplayBuffer`, a relabelled transition is shaped for its new
            goal.
    """

    _algo = "sac"

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        _check_actions(env, spaces.Box, "SAC", "llmguide.DQN")
        return super()._recipe(env, given)

    def _value_networks(self) -> Iterable[torch.nn.Module]:
        return (*self.critic.q_networks, *self.critic_target.q_networks)

    def _update(self, count: int, draw: Callable[..., Any]) -> None:
        buffer = self.replay_buffer
        self.replay_buffer = cast(Any, SimpleNamespace(sample=lambda *_, env: draw()))
        try:
            sb3.SAC.train(self, count)
        finally:
            self.replay_buffer = buffer

    def _fit_scale(self, rewards: torch.Tensor) -> None:
        if self.log_ent_coef is not None:  # A fixed `ent_coef` is in the task's own units.
            super()._fit_scale(rewards)

    def _rescale(self, factor: float) -> None:
        super()._rescale(factor)
        assert self.log_ent_coef is not None
        self.log_ent_coef.data.add_(math.log(factor))


def _check_actions(env: GymEnv | str, kind: type[spaces.Space], name: str, other: str) -> None:
    actions = getattr(env, "action_space", None)
    if actions is not None and not isinstance(actions, kind):
        fits_other = isinstance(actions, spaces.Box | spaces.Discrete)
        raise InputError(
            f"{name} cannot take {type(actions).__name__} actions, only {kind.__name__}. Use "
            f"{f'{other} or ' * fits_other}llmguide.PPO."
        )
