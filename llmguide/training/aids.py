"""Two other ways to help a learner, for studies to compare with shaping."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.core import InputError


class CountBonus(BaseCallback):
    """Adds β/√N(o′) to each reward, where N counts the run's visits to that very observation.

    This is MBIE-EB's bonus (Strehl and Littman, 2008). It is NOT policy-invariant.
    """

    def __init__(self, scale: float, space: spaces.Space[Any]) -> None:
        super().__init__()
        self._scale = scale
        self._counts: dict[int, int] = {}
        # An observation's key is a weighted sum of its bits, which wraps at 2**64.
        size = int(np.prod(space.shape or ()))
        self._weights = np.random.default_rng(0).integers(2**63, size=size, dtype=np.uint64) * 2 + 1

    def _on_step(self) -> bool:
        seen = np.array(self.locals["new_obs"], np.float32).reshape(-1, len(self._weights))
        for env in self.locals["dones"].nonzero()[0].tolist():
            seen[env] = np.ravel(self.locals["infos"][env]["terminal_observation"])
        rewards, counts = self.locals["rewards"], self._counts
        for env, key in enumerate((seen.view(np.uint32) @ self._weights).tolist()):
            counts[key] = count = counts.get(key, 0) + 1
            rewards[env] += self._scale / count**0.5
        return True


class Imitation(BaseCallback):
    """After each update, trains the policy towards the plan's actions in the states just seen.

    That is DAgger (Ross, Gordon and Bagnell, 2011) with the plan as the expert. The loss's weight
    falls in a straight line to zero at `steps`, as in LLM4Teach (Zhou et al., 2024). It uses the
    learner's optimiser: with two, Adam would scale up the entropy bonus until it undid this loss.
    """

    BATCH = 128

    def __init__(self, weight: float, steps: float, venv: Any) -> None:
        super().__init__()
        if not (hasattr(venv, "advice") and hasattr(venv, "planning")):
            raise InputError(
                "imitation needs a planner, and a compiled minigrid level or symbolic Crafter."
            )
        self._weight, self._steps, self._venv = weight, steps, venv
        self._seen: list[tuple[np.ndarray, np.ndarray]] = []
        self._rng = np.random.default_rng(0)

    def _on_step(self) -> bool:
        if self.num_timesteps < self._steps:
            self._seen.append((np.array(self.locals["new_obs"]), self._venv.advice()))
        return True

    def _on_rollout_start(self) -> None:
        if not self._seen:
            return
        policy: Any = self.model.policy
        obs, advice = (np.concatenate(part) for part in zip(*self._seen, strict=True))
        self._seen = []
        weight = self._weight * max(1 - self.model.num_timesteps / self._steps, 0)
        advised = self._rng.permutation(np.flatnonzero(advice.any(1)))
        for start in range(0, len(advised), self.BATCH):
            rows = advised[start : start + self.BATCH]
            inputs, best = (torch.as_tensor(a[rows], device=policy.device) for a in (obs, advice))
            log_probs = policy.get_distribution(inputs).distribution.logits
            loss = -weight * log_probs.masked_fill(~best, -torch.inf).logsumexp(1).mean()
            # The value network gets zeros, so that all parameters count the same steps.
            parameters = list(policy.parameters())
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            policy.optimizer.step()
        policy.optimizer.zero_grad()
