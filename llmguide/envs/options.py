"""The settings that `make`, `make_vec` and `train` share."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, fields
from typing import Any

from llmguide.arguments import flag, number, one_of, unknown, whole
from llmguide.shaping.wrapper import SHAPINGS

MAX_SEED = 2**32 - 1


def chosen_seed(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else whole("seed", seed, 0, MAX_SEED)


@dataclass(frozen=True)
class Options:
    gamma: float = 0.99
    slip: float = 0.0
    shaping: str = "dense"
    subgoal_obs: bool = False
    max_unplanned: float = 0.0
    view: str = "agent"
    frames: int = 1
    goal: str | None = None

    @classmethod
    def of(cls, **given: Any) -> Options:
        names = [each.name for each in fields(cls)]
        for name in given:
            if name not in names:
                raise unknown("option", name, names)
        raw = cls(**given)
        flag("subgoal_obs", raw.subgoal_obs)
        return cls(
            number("gamma", raw.gamma, 0.01, 1),
            number("slip", raw.slip, 0, 1),
            one_of("shaping", raw.shaping, SHAPINGS),
            raw.subgoal_obs,
            number("max_unplanned", raw.max_unplanned, 0, 1),
            one_of("view", raw.view, ("agent", "full")),
            whole("frames", raw.frames, 1, 64),
            raw.goal,
        )
