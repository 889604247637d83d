"""The settings that `train` gives its learners."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from llmguide.arguments import unknown
from llmguide.core import InputError
from llmguide.training.cnn import GridCNN
from llmguide.training.fast import FastA2C, FastPPO
from llmguide.training.tabular import TabularQ

# Short rollouts and a low λ use the shaping before the value network absorbs it. The high entropy
# bonus keeps "drop" alive through the sub-goals that punish it, for the one that needs it.
_SHARED = {"learning_rate": 1e-3, "gae_lambda": 0.7, "ent_coef": 0.05, "normalize_advantage": True}
RECIPES: dict[str, dict[str, Any]] = {
    "ppo": {**_SHARED, "n_steps": 32, "batch_size": 128, "n_epochs": 4},
    "a2c": {**_SHARED, "n_steps": 8},
    "q": {
        "learning_rate": 0.1,
        "epsilon": 0.05,
        "initial_epsilon": 0.3,
        "exploration_steps": 50_000,
        "initial_q": 0.0,
        "replay": 32,
    },
}
N_ENVS = 16
_LEARNERS: dict[str, Any] = {"ppo": FastPPO, "a2c": FastA2C, "q": TabularQ}
_ACTIONS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_TAKEN = ("policy", "env", "gamma", "seed", "device", "_init_setup_model")


def settings_for(algo: str, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    known = [name for name in inspect.signature(_LEARNERS[algo]).parameters if name not in _TAKEN]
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


def zero_values(policy: Any) -> None:
    """The value head starts at zero, so that its random outputs do not drown the shaping."""
    torch.nn.init.zeros_(policy.value_net.weight)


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
    zero_values(model.policy)
    if not (settings.get("verbose") or settings.get("tensorboard_log")):
        model.set_logger(Logger(None, []))  # SB3's own leaves an empty folder behind for each run.
    return model
