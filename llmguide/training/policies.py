"""Builds an SB3 model with the network that a run asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from llmguide import registry
from llmguide.core import InputError
from llmguide.family import family_of
from llmguide.training.cnn import GridCNN
from llmguide.training.spaces import check_spaces

_OWN_EXTRACTOR = {"features_extractor_class", "normalize_images"}
"""With either of these in `policy_kwargs`, the user has chosen how images are read."""


def sb3_model(
    learner: Callable[..., BaseAlgorithm],
    policy: str | type[BasePolicy],
    venv: VecEnv,
    gamma: float,
    seed: int,
    device: torch.device,
    settings: Mapping[str, object],
) -> BaseAlgorithm:
    check_spaces(venv.observation_space, venv.action_space)
    settings = dict(settings)
    given = cast(Mapping[str, object], settings.get("policy_kwargs") or {})
    kind: str | type[BasePolicy] = "MlpPolicy"
    if isinstance(policy, type):
        kind = policy
    elif isinstance(venv.observation_space, spaces.Dict):
        kind = "MultiInputPolicy"
    elif policy == "cnn" and is_image_space(venv.observation_space):
        kind = "CnnPolicy"
        if not given.keys() & _OWN_EXTRACTOR and (cnn := _family_cnn(venv)):
            settings["policy_kwargs"] = {**cnn, **given}
    elif policy == "cnn":
        if not hasattr(venv, "layout"):
            raise InputError("The CNN policy is for images and grid levels. Use policy='mlp'.")
        shape = {"grid_shape": venv.layout.grid_shape, "frames": venv.layout.frames}
        cnn = {"features_extractor_class": GridCNN, "features_extractor_kwargs": shape}
        settings["policy_kwargs"] = {**cnn, "net_arch": [64], **given}
    model = learner(kind, venv, gamma=gamma, seed=seed, device=device, **settings)
    if not (settings.get("verbose") or settings.get("tensorboard_log")):
        model.set_logger(Logger(None, []))  # SB3's own leaves an empty folder behind for each run.
    return model


def _family_cnn(venv: VecEnv) -> dict[str, Any]:
    """The `policy_kwargs` of the family's own CNN for images, if it has one."""
    inner: Any = venv.unwrapped
    family = family_of(inner.envs[0]).name if hasattr(inner, "envs") else inner.family
    entry = registry.CNNS.get(family)
    return registry.load(entry)(venv.observation_space) if entry else {}
