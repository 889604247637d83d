"""The spaces that SB3's learners would fail on, or would misread in silence."""

from __future__ import annotations

import inspect
from collections.abc import Mapping

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN

from llmguide.core import InputError

LEAST_SIDE = 36
"""Of an image that SB3's CNN can take."""

_READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_MAKE = "build the env with llmguide.make, which gives flat observations"


def check_spaces(observations: gym.Space, actions: gym.Space) -> None:
    if _has_start(actions):
        assert isinstance(actions, spaces.Discrete | spaces.MultiDiscrete)
        start = actions.start.tolist()
        size = (actions.n if isinstance(actions, spaces.Discrete) else actions.nvec).tolist()
        raise InputError(
            f"The actions start at {start}, and SB3's policies count from 0. Shift them, in "
            "training and wherever the model acts, with gymnasium.wrappers.TransformAction(env, "
            f"lambda action: action + {start}, {type(actions).__name__}({size}))."
        )
    for name, part in _parts(observations).items():
        if not isinstance(part, _READABLE):
            raise InputError(
                f"SB3's policies cannot read the {name}, which is a {type(part).__name__}. Use "
                f"a wrapper that encodes it, or {_MAKE}."
            )
        if _has_start(part):
            raise InputError(
                f"The {name} has the start {part.start.tolist()}, and SB3's policies count "  # type: ignore[union-attr]
                f"from 0. Use gymnasium.wrappers.FlattenObservation, or {_MAKE}."
            )


def fits_cnn(space: gym.Space) -> bool:
    """SB3 takes an image's shortest axis for its channels."""
    return is_image_space(space) and sorted(space.shape or ())[1] >= LEAST_SIDE


def check_images(observations: gym.Space, policy: type, arguments: Mapping[str, object]) -> None:
    """`arguments` are those of the `policy` class."""
    key = "features_extractor_class"
    default = getattr(inspect.signature(policy).parameters.get(key), "default", None)
    if arguments.get(key, default) in (NatureCNN, CombinedExtractor):
        for part in _parts(observations).values():
            if is_image_space(part) and not fits_cnn(part):
                raise InputError(
                    f"Images of shape {part.shape} are too small for SB3's CNN, which needs "
                    f'{LEAST_SIDE}×{LEAST_SIDE}. Use policy="mlp" in train, or "MlpPolicy" '
                    f"on an env from llmguide.make. Or put your own {key} in policy_kwargs."
                )


def _parts(space: gym.Space) -> dict[str, gym.Space]:
    if isinstance(space, spaces.Dict):
        return {f"Dict observation's {key!r}": part for key, part in space.items()}
    return {"observation": space}


def _has_start(space: gym.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and bool(np.any(space.start))
