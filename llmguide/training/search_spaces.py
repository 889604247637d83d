"""The ranges in which `llmguide tune` looks for each learner's settings, unless told others."""

from __future__ import annotations

from collections.abc import Mapping

Space = Mapping[str, object]
"""For each option or setting: a list of choices, or a table with `low`, `high` and maybe `log`."""


def log_range(low: float, high: float) -> dict[str, object]:
    return {"low": low, "high": high, "log": True}


ANY_SB3: Space = {"learning_rate": log_range(1e-5, 3e-3)}
_ROLLOUTS: Space = {
    "learning_rate": log_range(1e-4, 5e-3),
    "gae_lambda": [0.7, 0.8, 0.9, 0.95, 0.98],
    "ent_coef": log_range(1e-4, 0.1),
    "start_discount": [0.5, 0.9, 0.99],
}
PPO: Space = {
    **_ROLLOUTS,
    "n_steps": [16, 32, 64, 128],
    "batch_size": [64, 128, 256],
    "n_epochs": [4, 8],
}
A2C: Space = {**_ROLLOUTS, "n_steps": [5, 8, 16, 32], "normalize_advantage": [True, False]}
_REPLAY: Space = {
    "learning_rate": log_range(1e-4, 3e-3),
    "batch_size": [64, 128, 256],
    "start_discount": [0.5, 0.9, 0.95, 0.99],
}
DQN: Space = {
    **_REPLAY,
    "target_update_interval": [128, 512, 2048],
    "exploration_initial_eps": [0.3, 0.5, 1.0],
    "exploration_fraction": {"low": 0.1, "high": 0.8},
}
SAC: Space = {**_REPLAY, "tau": log_range(0.002, 0.05), "ent_coef": ["auto", "auto_0.1"]}
Q: Space = {
    "learning_rate": log_range(0.02, 1.0),
    "epsilon": log_range(0.01, 0.3),
    "initial_epsilon": [0.3, 0.6, 1.0],
    "initial_q": [0.0, 0.3, 1.0, 10.0],
}
