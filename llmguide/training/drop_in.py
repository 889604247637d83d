"""`llmguide.PPO` and `llmguide.A2C`, which `train` and users' own scripts both build."""

from __future__ import annotations

import math

import numpy as np
import stable_baselines3 as sb3

from llmguide.training.fast.clipped import ClippedLearner
from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm
from llmguide.training.fast.learner import FastLearner
from llmguide.training.rollout_learner import OnPolicyRecipe


class PPO(OnPolicyRecipe, ClippedLearner, sb3.PPO):
    """SB3's PPO, with the recipe of `train` as its defaults, and less time spent on each step.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its value head
    starts at zero, `learn` raises the discount, and `ep_rew_mean` is the task's own return.
    It adds the shaping itself, with its own `gamma`, so the wrappers around the env see none of it.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: SB3's other arguments, in SB3's order.
        adapt: With False, or with no potential, each update is SB3's own, and "auto" means a fixed
            number.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's.
            These defaults differ from SB3's:

            - `gamma`, the final discount, is the one that `wrap` was given.
            - `n_steps`, each env's steps in a rollout, gives about 256 steps over all envs, or
              1,024 with continuous actions.
            - `batch_size`, the steps in a minibatch, is about 128.
            - `clip_range` is "auto", which is 0.3 while it adapts.
            - `n_epochs`, the passes over each rollout, is "auto": 8 at first, and then 4.
            - `learning_rate` is "auto": it falls from 0.004 to 0.001, and at the end towards 0.
            - `gae_lambda` is "auto": 0.7, or less where many episodes are lost. So low a λ lets
              the shaping reach the policy before the value network has absorbed it.
            - `ent_coef` is "auto": a log barrier takes the entropy bonus's place, and fades.
    """

    _algo = "ppo"


class A2C(OnPolicyRecipe, FastLearner, sb3.A2C):
    """SB3's A2C, with the recipe of `train` as its defaults, and less time spent on each step.

    It takes the arguments of SB3's class, and saves files that SB3's class loads. Its value head
    starts at zero, `learn` raises the discount, and `ep_rew_mean` is the task's own return.
    It adds the shaping itself, with its own `gamma`, so the wrappers around the env see none of it.

    Args:
        policy: An SB3 policy class, or the name of one, such as "MlpPolicy".
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: SB3's other arguments, in SB3's order.
        adapt: With False, or with no potential, each update is SB3's own, and "auto" means a fixed
            number.
        **kwargs: SB3's other arguments, by name. One that you pass replaces the recipe's.
            These defaults differ from SB3's:

            - `gamma`, the final discount, is the one that `wrap` was given.
            - `n_steps`, each env's steps in a rollout, gives about 128 steps over all envs.
            - `normalize_advantage` is True.
            - `learning_rate` is "auto": it falls from 0.004 to 0.001, and at the end towards 0.
            - `gae_lambda` is "auto": 0.7, or less where many episodes are lost. So low a λ lets
              the shaping reach the policy before the value network has absorbed it.
            - `ent_coef` is "auto": a log barrier takes the entropy bonus's place, and fades.
    """

    _algo = "a2c"

    def _update_form(self) -> UpdateForm:
        size = self.rollout_buffer.values.size
        return UpdateForm(False, bool(self.normalize_advantage), size, 1, self._barrier)

    def _limits(self) -> tuple[float, float, float]:
        return math.inf, math.inf, math.inf

    def _record(self, history: np.ndarray, settings: Hyperparameters[float]) -> None:
        self._n_updates += 1
        losses = Losses(*history[0].tolist())
        record = self.logger.record
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/entropy_loss", losses.entropy)
        record("train/policy_loss", losses.policy)
        record("train/value_loss", losses.value)
