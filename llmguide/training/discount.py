"""A discount that starts low, where shaping is felt, and ends at γ, where it is harmless."""

from __future__ import annotations

import math
from typing import Any

import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from llmguide.arguments import number, whole
from llmguide.core import InputError
from llmguide.training.paying import adds_shaping, check_stock_set_up, check_stock_step
from llmguide.training.recipes import LATEST_SHARE, RISE_STEPS, START_DISCOUNT


def buffer_of(model: Any) -> Any:
    """Its `gamma` is the discount of the moment, by which the learner's targets are made."""
    return model.rollout_buffer if isinstance(model, OnPolicyAlgorithm) else model.replay_buffer


def rollout_size(model: Any) -> int:
    """The steps, over all envs, from one round of updates to the next."""
    each = model.n_steps if isinstance(model, OnPolicyAlgorithm) else model.train_freq.frequency
    return each * model.n_envs


def last_values(buffer: RolloutBuffer) -> torch.Tensor:
    """V of the state after a whole rollout, or 0 past an ending, as its returns were made with.

    A callback's `locals["values"]` will not do: sb3-contrib's learners leave the last step's there.
    """
    return torch.from_numpy((buffer.returns[-1] - buffer.rewards[-1]) / (buffer.gamma or 1))


class RisingDiscount(BaseCallback):
    """Raises the discount of a learner's targets from `start` to γ.

    Until it gets there, the shaping adds a real reward of (γ − discount)·Φ(s′). From then on the
    objective is the task's again. This follows Heuristic-Guided RL (Cheng, Kolobov and
    Swaminathan, 2021). `model.gamma` stays at γ, and so does every checkpoint.

    It rises in a straight line. For llmguide's learners with rollouts it also follows their
    success, which may take it ahead of that line. With SB3's own classes, it refuses a set-up in
    which the shaping would not cancel.

    Args:
        start: The discount at the first step, from 0 to 1. With None, the recipe chooses it.
        steps: The most steps that the rise takes. It never takes more than 80% of the run. With
            None, the recipe holds the last part back until there is success.
    """

    model: OnPolicyAlgorithm

    def __init__(
        self, start: float | None = START_DISCOUNT, steps: int | None = RISE_STEPS
    ) -> None:
        super().__init__()
        self._start = None if start is None else number("start", start, 0, 1)
        self._steps = None if steps is None else whole("steps", steps, 1, 10**15)
        self._latest = math.inf
        self._learner: OnPolicyAlgorithm | None = None
        self._risen, self._checks = 0.0, False
        self._time_outs: list[tuple[int, int, float]] = []

    def _end_by(self, step: int) -> None:
        """Let the rise be over by `step` at the latest."""
        self._latest = max(step, 1)

    def _go_on_with(self, model: Any) -> None:
        """From where the model's `discount_risen` says that it stood."""
        self._learner, self._risen = model, vars(model).get("discount_risen") or 0.0

    def _on_training_start(self) -> None:
        if not (isinstance(self.model, OnPolicyAlgorithm) or self._is_ours()):
            raise InputError(
                f"RisingDiscount cannot change the discount of {type(self.model).__name__}'s "
                "replay. Use llmguide.DQN or llmguide.SAC."
            )
        if self._learner is not self.model:
            self._learner, self._risen = self.model, 0.0
        self._checks = not self._is_ours() and adds_shaping(self.training_env)
        if self._checks:
            check_stock_set_up(self.training_env, self.model.gamma)

    def _on_rollout_start(self) -> None:
        model, self._time_outs = self.model, []
        adaptation, gamma = getattr(model, "_adaptation", None), model.gamma
        latest = min(self._latest, LATEST_SHARE * model._total_timesteps)
        rise, reached = (
            min(self._steps or RISE_STEPS, latest),
            model.num_timesteps + rollout_size(model),
        )
        waits = adaptation is not None and self._steps is None
        self._risen = min(max(self._risen, reached / (latest if waits else rise)), 1)
        own = getattr(model, "first_discount", START_DISCOUNT)
        usual = adaptation.start_discount() if adaptation else own
        start = min(usual if self._start is None else self._start, gamma)
        discount = gamma - (1 - self._risen) * (gamma - start)
        if adaptation is not None:
            paced = min(start + reached / rise * (gamma - start), adaptation.unearned_discount())
            discount = min(max(discount, paced, adaptation.earned_discount(start)), gamma)
        buffer_of(model).gamma = discount
        if self._is_ours():  # Its checkpoints keep the place in the rise.
            vars(model)["discount_risen"] = self._risen
        self.logger.record("train/discount", discount)

    def _on_step(self) -> bool:
        rewards, infos = self.locals["rewards"], self.locals["infos"]
        if self._checks:
            check_stock_step(self.training_env, rewards, self.locals["dones"], infos)
        buffer = buffer_of(self.model)
        if isinstance(self.model, OnPolicyAlgorithm) and buffer.gamma != self.model.gamma:
            for env in self.locals["dones"].nonzero()[0].tolist():
                if infos[env].get("TimeLimit.truncated"):
                    self._time_outs.append((buffer.pos, env, float(rewards[env])))
        return True

    def _on_rollout_end(self) -> None:
        """At a time-out the learner has added γ·V(s′) to the reward. That gets the discount too."""
        buffer = buffer_of(self.model)
        if not self._time_outs:
            return
        ahead = last_values(buffer)
        for step, env, reward in self._time_outs:
            bootstrap = buffer.rewards[step, env] - reward
            buffer.rewards[step, env] = reward + bootstrap * buffer.gamma / self.model.gamma
        buffer.compute_returns_and_advantage(ahead, self.locals["dones"])

    def _on_training_end(self) -> None:
        buffer_of(self.model).gamma = self.model.gamma

    def _is_ours(self) -> bool:
        return hasattr(type(self.model), "discount_risen")


class ResumedDiscount(RisingDiscount):
    """The default rise, from where the model's `discount_risen` says that it stood."""

    def __init__(self) -> None:
        super().__init__(None, None)

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._go_on_with(self.model)
