"""Remembers a learner's best policy so far, and tells when training has lost it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

LEAST_EPISODES = 20
COLLAPSE, SURE = 1 / 3, 4.0
"""During a run, a fall counts from this share of what was gained, and so many standard errors.
Smaller dips are a part of learning."""
LEAST_FALL, LIKELY = 0.06, 2.5
"""The same at the run's end, where the share is of the range of all scores."""

Weights = dict[str, torch.Tensor]


@dataclass
class _Best:
    weights: Weights
    episodes: np.ndarray
    bound: float


class BestPolicy:
    """It goes by training episodes, so it takes no env steps of its own.

    Episodes come in blocks. The weights between two blocks are judged by both, since a policy
    changes while it is measured. An episode is a pair: its score, and its discounted return.
    """

    def __init__(self, policy: torch.nn.Module) -> None:
        self._policy = policy
        self._episodes: list[tuple[float, float]] = []
        self._in_block = self._block_start = 0
        self._between: Weights | None = None
        self._best: _Best | None = None
        self._lowest, self._highest = np.inf, -np.inf
        self._collapsed = False

    def add(self, score: float, discounted_return: float) -> None:
        self._episodes.append((score, discounted_return))
        self._in_block += 1
        self._lowest, self._highest = min(self._lowest, score), max(self._highest, score)

    def review(self, step: int, block_steps: float, last: bool) -> bool:
        """Put the best weights back if the latest episodes are worse. Returns whether it did."""
        whole = self._in_block >= LEAST_EPISODES and step - self._block_start >= block_steps
        if not (whole or last):
            return False
        best, episodes = self._best, np.array(self._episodes).reshape(-1, 2)
        if best is not None and self._fell(episodes, best.episodes, last):
            self._policy.load_state_dict(best.weights)
            self._collapsed = True
            self._episodes, self._between, self._in_block, self._block_start = [], None, 0, step
            return True
        if whole:
            bound = episodes[:, 0].mean() - (self._highest - self._lowest) / np.sqrt(len(episodes))
            if self._between is not None and (best is None or bound >= best.bound):
                self._best = _Best(self._between, episodes, bound)
            self._between = {name: w.clone() for name, w in self._policy.state_dict().items()}
            del self._episodes[: -self._in_block]
            self._in_block, self._block_start = 0, step
        return False

    def _fell(self, recent: np.ndarray, best: np.ndarray, at_end: bool) -> bool:
        """A policy that earns more of the discounted return has not fallen, whatever its score.

        A run that has collapsed once may be doing so again, so its last policy must prove itself.
        """
        if at_end and self._collapsed:
            latest = recent[-2 * LEAST_EPISODES :]
            if len(latest) < LEAST_EPISODES or (latest.mean(0) < best.mean(0)).all():
                return True
        count, errors = len(recent), LIKELY if at_end else SURE
        least = LEAST_FALL * (self._highest - self._lowest)
        if not at_end:
            least = max(least, COLLAPSE * (best[:, 0].mean() - self._lowest))
        while count >= LEAST_EPISODES // 2:
            last, count = recent[-count:], count // 2
            fall = best.mean(0) - last.mean(0)
            error = np.vstack([best, last]).std(0) * np.sqrt(1 / len(best) + 1 / len(last))
            if fall[0] > max(least, errors * error[0]) and fall[1] >= -2 * error[1]:
                return True
        return False
