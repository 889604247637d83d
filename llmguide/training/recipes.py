"""The settings that `train` gives its learners."""

from typing import Any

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
