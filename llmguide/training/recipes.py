"""The settings that PPO and A2C have here, in place of SB3's defaults."""

from typing import Any

AUTO = "auto"
"""A setting that is chosen for the env, or that `Adaptation` moves during a run."""

# Short rollouts and a low λ use the shaping before the value network absorbs it.
_SHARED = {"learning_rate": AUTO, "gae_lambda": AUTO, "ent_coef": AUTO, "normalize_advantage": True}
RECIPES: dict[str, dict[str, Any]] = {
    "ppo": {**_SHARED, "n_steps": AUTO, "batch_size": AUTO, "n_epochs": AUTO, "clip_range": AUTO},
    "a2c": {**_SHARED, "n_steps": AUTO},
}
ROLLOUTS, MINIBATCH = {"ppo": 256, "a2c": 128}, 128
"""Their sizes in steps, over all envs."""
CONTINUOUS_ROLLOUTS = 4
"""PPO's rollouts are this many times as long with continuous actions, whose gradient is noisier."""
RESTING = {
    "learning_rate": 1e-3,
    "ent_coef": 0.05,
    "n_epochs": 4,
    "clip_range": 0.2,
    "gae_lambda": 0.7,
}
"""What the model holds for each `AUTO` that moves, and so has where there is no potential."""

MEMORY: dict[str, Any] = {"policy_kwargs": {"lstm_hidden_size": 64}}
"""What recurrent PPO adds: LSTMs as wide as the other layers, in place of sb3-contrib's 256."""

GRID_MEMORY_ENVS, GRID_MEMORY_ROLLOUT = 64, 1024
GRID_MEMORY = {"batch_size": 256, "n_epochs": 2}
"""What `GridMemoryPolicy` has instead. Long episodes fill a rollout of few envs with few levels."""

START_DISCOUNT, RISE_STEPS = 0.5, 200_000
LATEST_SHARE = 0.8
"""The discount has risen by this share of a run, however short that is."""
