"""The settings of `train` that are neither the env's nor SB3's."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from llmguide.arguments import number, one_of, whole
from llmguide.training.discount import START, STEPS


@dataclass(frozen=True)
class TrainOptions:
    policy: str = "auto"
    start_discount: float = START
    rise_steps: int = STEPS
    count_bonus: float = 0.0
    imitation: float = 0.0

    @classmethod
    def of(cls, **given: Any) -> TrainOptions:
        """Other names in `given` are left for their own readers."""
        raw = cls(**{name: given[name] for name in TRAIN_KEYS if name in given})
        return cls(
            one_of("policy", raw.policy, ("auto", "mlp", "cnn")),
            number("start_discount", raw.start_discount, 0, 1),
            whole("rise_steps", raw.rise_steps, 1, 10**15),
            number("count_bonus", raw.count_bonus, 0, 1e6),
            number("imitation", raw.imitation, 0, 1e6),
        )


TRAIN_KEYS = tuple(each.name for each in fields(TrainOptions))
