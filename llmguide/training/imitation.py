"""The plan as a teacher: a term in the learner's loss that favours the plan's actions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError
from llmguide.training.adapted_update import swapped
from llmguide.training.fast.torch_ops import imitation_losses


class Imitation(BaseCallback):
    """Notes the plan's actions in each state of a rollout, and sets the weight of their loss.

    That is DAgger (Ross, Gordon and Bagnell, 2011) with the plan as the expert. The weight falls in
    a straight line to zero at `steps`, as in LLM4Teach (Zhou et al., 2024). The notes are the
    buffer's `advice`: for each step and env, a bit for each action that the plan favours.

    Args:
        weight: The loss's weight at the first step.
        steps: The step at which imitation ends.
        venv: The learner's env, which must be compiled and have a planner.
    """

    model: Any

    def __init__(self, weight: float, steps: float, venv: VecEnv) -> None:
        super().__init__()
        if not (hasattr(venv, "advice") and hasattr(venv, "planning")):
            raise InputError(
                "imitation needs a planner, and a compiled env: one of minigrid's own levels, or "
                "Crafter."
            )
        self._weight, self._steps, self._advice = weight, steps, venv.advice
        self._seen: list[np.ndarray] = []

    def _on_rollout_start(self) -> None:
        self.model._imitation = self._weight * max(1 - self.model.num_timesteps / self._steps, 0)
        self._seen = []
        self._on_step()

    def _on_step(self) -> bool:
        if self.model._imitation and len(self._seen) < self.model.n_steps:
            self._seen.append(self._advice())
        return True

    def _on_rollout_end(self) -> None:
        self.logger.record("train/imitation_weight", self.model._imitation)
        if self._seen:
            advice = np.array(self._seen)
            self.model.rollout_buffer.advice = advice @ (1 << np.arange(advice.shape[2]))

    def _on_training_end(self) -> None:
        self.model._imitation = 0.0


@contextmanager
def imitating(model: Any) -> Iterator[None]:
    """Adds the term to the loss of SB3's or sb3-contrib's own update. An engine has it built in."""
    if not model._imitation:
        yield
        return
    buffer, policy, advice, share = model.rollout_buffer, model.policy, torch.empty(0), 0.0
    samples, evaluate = buffer._get_samples, policy.evaluate_actions

    def get_samples(rows: np.ndarray, *more: Any) -> Any:
        nonlocal advice, share
        batch, share = samples(rows, *more), model._imitation / len(rows)
        # A recurrent buffer pads its sequences with zeros, which stand for no advice.
        as_tensor = getattr(buffer, "pad_and_flatten", buffer.to_torch)
        advice = as_tensor(buffer.advice.T.ravel()[rows])
        return batch

    def evaluate_actions(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        values, *rest = evaluate(*args, **kwargs)
        losses = imitation_losses(policy.action_dist.distribution.logits, advice)
        return _AlsoMinimise.apply(values, share * losses.sum()), *rest

    with (
        swapped(buffer, "_get_samples", get_samples),
        swapped(policy, "evaluate_actions", evaluate_actions),
    ):
        yield


class _AlsoMinimise(torch.autograd.Function):
    """Gives its first argument. Whatever loss is made from that gets the second added to it."""

    @staticmethod
    def forward(_: Any, values: torch.Tensor, loss: torch.Tensor) -> torch.Tensor:
        return values.clone()

    @staticmethod
    def backward(_: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return gradient, gradient.new_ones(())
