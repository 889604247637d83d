"""An exploration bonus, for studies to compare with shaping."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback


class CountBonus(BaseCallback):
    """Adds β/√N(o′) to each reward, where N counts the run's visits to that very observation.

    This is MBIE-EB's bonus (Strehl and Littman, 2008). It is NOT policy-invariant.

    Args:
        scale: β, the bonus for a first visit.
        space: The observation space of one env.
    """

    def __init__(self, scale: float, space: spaces.Space) -> None:
        super().__init__()
        self._scale = scale
        self._counts: dict[int, int] = {}
        # An observation's key is a weighted sum of its bits, which wraps at 2**64.
        parts = space.values() if isinstance(space, spaces.Dict) else [space]
        size = sum(int(np.prod(part.shape or ())) for part in parts)
        self._weights = np.random.default_rng(0).integers(2**63, size=size, dtype=np.uint64) * 2 + 1

    def _on_step(self) -> bool:
        seen = _rows(self.locals["new_obs"], len(self.locals["dones"]))
        for env in self.locals["dones"].nonzero()[0].tolist():
            seen[env] = _rows(self.locals["infos"][env]["terminal_observation"], 1)
        rewards, counts = self.locals["rewards"], self._counts
        for env, key in enumerate((seen.view(np.uint32) @ self._weights).tolist()):
            counts[key] = count = counts.get(key, 0) + 1
            rewards[env] += self._scale / count**0.5
        return True


def _rows(obs: object, count: int) -> np.ndarray:
    parts = [obs[key] for key in sorted(obs)] if isinstance(obs, dict) else [obs]
    return np.hstack([np.asarray(part, np.float32).reshape(count, -1) for part in parts])
