"""The settings that PPO and A2C have here, in place of SB3's defaults."""

from typing import Any

# Short rollouts and a low λ use the shaping before the value network absorbs it. The high entropy
# bonus keeps "drop" alive through the sub-goals that punish it, for the one that needs it.
_SHARED = {"learning_rate": 1e-3, "gae_lambda": 0.7, "ent_coef": 0.05, "normalize_advantage": True}
RECIPES: dict[str, dict[str, float]] = {
    "ppo": {**_SHARED, "n_steps": 32, "batch_size": 128, "n_epochs": 4},
    "a2c": {**_SHARED, "n_steps": 8},
}
MEMORY: dict[str, Any] = {"policy_kwargs": {"lstm_hidden_size": 64}}
"""What recurrent PPO adds: LSTMs as wide as the other layers, in place of sb3-contrib's 256."""

START_DISCOUNT, RISE_STEPS = 0.5, 200_000
LATEST_SHARE = 0.8
"""The discount has risen by this share of a run, however short that is."""
