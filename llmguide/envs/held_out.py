"""Keeps training off the layouts that evaluation plays."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from llmguide.core import InputError
from llmguide.family import family_of

MOST_SKIPS = 1000


class SkipHeldOut(gym.Wrapper, RecordConstructorArgs):
    """Resets again for as long as the env starts on one of `layouts`."""

    def __init__(self, env: gym.Env, layouts: Collection[Hashable]) -> None:
        RecordConstructorArgs.__init__(self, layouts=layouts, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self._layouts, self._family = layouts, family_of(env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        start = self.env.reset(seed=seed, options=options)
        for _ in range(MOST_SKIPS):
            if self._family.layout(self.env) not in self._layouts:
                return start
            start = self.env.reset(options=options)
        raise InputError(
            f"{MOST_SKIPS:,} levels in a row had a layout that is held out for evaluation. Pass "
            "held_out=0 to train on them."
        )
