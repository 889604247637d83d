"""Builds the learner of a run."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from llmguide.arguments import unknown
from llmguide.core import InputError
from llmguide.training.cnn import GridCNN
from llmguide.training.drop_in import A2C, PPO
from llmguide.training.recipes import RECIPES
from llmguide.training.tabular import TabularQ

_LEARNERS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "q": TabularQ}
_ACTIONS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_TAKEN = ("policy", "env", "gamma", "seed", "device", "_init_setup_model")


def settings_for(algo: str, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    declares = {"ppo": sb3.PPO, "a2c": sb3.A2C, "q": TabularQ}[algo]
    known = [name for name in inspect.signature(declares).parameters if name not in _TAKEN]
    for name in overrides or {}:
        if name in _TAKEN:
            raise InputError(f"Pass {name} to train itself, not in its settings.")
        if name not in known:
            raise unknown(f"{algo.upper()} setting", name, known)
    return {**RECIPES[algo], **(overrides or {})}


def policy_for(policy: str, algo: str, observations: spaces.Space[Any]) -> str:
    """ "auto" is the CNN for images, and the MLP for all else."""
    if policy != "auto":
        return policy
    return "cnn" if algo != "q" and is_image_space(observations) else "mlp"


def build_model(
    algo: str,
    policy: str,
    venv: VecEnv,
    gamma: float,
    seed: int,
    device: torch.device,
    settings: Mapping[str, Any],
) -> Any:
    if algo == "q":
        return TabularQ(venv, gamma, seed, **settings)
    if not isinstance(venv.action_space, _ACTIONS):
        text = isinstance(venv.action_space, spaces.Text)
        advice = "Use llmguide.text.Learner" if text else "Flatten them with an ActionWrapper"
        name = type(venv.action_space).__name__
        raise InputError(f"SB3's {algo.upper()} cannot take {name} actions. {advice}.")
    settings, kind = dict(settings), "MlpPolicy"
    if policy == "cnn" and is_image_space(venv.observation_space):
        kind = "CnnPolicy"
    elif policy == "cnn":
        if not hasattr(venv, "layout"):
            raise InputError("The CNN policy is for images and grid levels. Use policy='mlp'.")
        shape = {"grid_shape": venv.layout.grid_shape, "frames": venv.layout.frames}
        cnn = {"features_extractor_class": GridCNN, "features_extractor_kwargs": shape}
        settings["policy_kwargs"] = {**cnn, "net_arch": [64], **settings.get("policy_kwargs", {})}
    model = _LEARNERS[algo](kind, venv, gamma=gamma, seed=seed, device=device, **settings)
    if not (settings.get("verbose") or settings.get("tensorboard_log")):
        model.set_logger(Logger(None, []))  # SB3's own leaves an empty folder behind for each run.
    return model
