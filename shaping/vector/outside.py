"""The vector wrappers outside the shaping, which get its rewards on their way to the learner."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from gymnasium.vector import VectorEnv, VectorRewardWrapper, VectorWrapper
from gymnasium.wrappers.vector import NormalizeReward

from llmguide.shaping.handover import changed_reward


def layers_of(env: VectorEnv) -> Iterator[VectorWrapper]:
    """The outermost comes first."""
    while isinstance(env, VectorWrapper):
        yield env
        env = env.env


def calling_wrappers(shaped: VectorEnv) -> list[VectorWrapper]:
    """Those through which the present `step` or `reset` has come. No wrapper says it is there."""
    found: list[VectorWrapper] = []
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in ("step", "reset"):
            layer = frame.f_locals.get("self")
            if isinstance(layer, VectorWrapper) and shaped in (layers := [*layers_of(layer)]):
                found = layers[: layers.index(shaped)]
        frame = frame.f_back
    return found


def refuse_reward_wrappers(outside: Sequence[VectorWrapper]) -> None:
    if found := [w for w in outside if isinstance(w, VectorRewardWrapper | NormalizeReward)]:
        raise changed_reward(found)


def convertible(infos: dict[str, Any], outside: Sequence[VectorWrapper]) -> dict[str, Any]:
    """`NumpyToTorch` and its like take only numbers. Importing them needs another package."""
    kinds = (kind.__name__ for layer in outside for kind in type(layer).__mro__)
    if "ArrayConversion" in kinds:
        own = infos["llmguide"]
        for key in [key for key, value in own.items() if value.dtype == object]:
            del own[key], own[f"_{key}"]
    return infos
