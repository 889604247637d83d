"""Imitation of the plan, for studies to compare with shaping."""

from __future__ import annotations

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from llmguide.core import InputError


class Imitation(BaseCallback):
    """After each update, trains the policy towards the plan's actions in the states just seen.

    That is DAgger (Ross, Gordon and Bagnell, 2011) with the plan as the expert. The loss's weight
    falls in a straight line to zero at `steps`, as in LLM4Teach (Zhou et al., 2024). It uses the
    learner's optimiser: with two, Adam would scale up the entropy bonus until it undid this loss.

    Args:
        weight: The loss's weight at the first step.
        steps: The step at which imitation ends.
        venv: The learner's env, which must be compiled and have a planner.
    """

    BATCH = 128

    def __init__(self, weight: float, steps: float, venv: VecEnv) -> None:
        super().__init__()
        if not (hasattr(venv, "advice") and hasattr(venv, "planning")):
            raise InputError(
                "imitation needs a planner, and a compiled minigrid level or symbolic Crafter."
            )
        self._weight, self._steps, self._advice = weight, steps, venv.advice
        self._seen: list[tuple[np.ndarray, np.ndarray]] = []
        self._rng = np.random.default_rng(0)

    def _on_step(self) -> bool:
        if self.num_timesteps < self._steps:
            self._seen.append((np.array(self.locals["new_obs"]), self._advice()))
        return True

    def _on_rollout_start(self) -> None:
        if not self._seen:
            return
        policy = self.model.policy
        assert isinstance(policy, ActorCriticPolicy)
        obs, advice = (np.concatenate(part) for part in zip(*self._seen, strict=True))
        self._seen = []
        weight = self._weight * max(1 - self.model.num_timesteps / self._steps, 0)
        advised = self._rng.permutation(np.flatnonzero(advice.any(1)))
        for start in range(0, len(advised), self.BATCH):
            rows = advised[start : start + self.BATCH]
            inputs, best = (torch.as_tensor(a[rows], device=policy.device) for a in (obs, advice))
            chances = policy.get_distribution(inputs).distribution
            assert isinstance(chances, torch.distributions.Categorical)
            loss = -weight * chances.logits.masked_fill(~best, -torch.inf).logsumexp(1).mean()
            # The value network gets zeros, so that all parameters count the same steps.
            parameters = list(policy.parameters())
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            policy.optimizer.step()
        policy.optimizer.zero_grad()
