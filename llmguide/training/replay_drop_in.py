"""`llmguide.DQN` and `llmguide.SAC`, which `train` and users' own scripts both build."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from llmguide.core import InputError
from llmguide.training.discount import ResumedDiscount, RisingDiscount
from llmguide.training.replay_learner import ReplayLearner
from llmguide.training.replay_recipes import SAC_RETURN_STEPS, SAC_START_DISCOUNT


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
        own_draws = "n_steps" in given or given.get("optimize_memory_usage")
        if not own_draws and given.get("_init_setup_model", True):  # A saved one has its own.
            self.return_steps = SAC_RETURN_STEPS
        return super()._recipe(env, given)

    def _default_schedule(self) -> RisingDiscount:
        return ResumedDiscount(SAC_START_DISCOUNT)

    def _value_networks(self) -> Iterable[torch.nn.Module]:
        return (*self.critic.q_networks, *self.critic_target.q_networks)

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
