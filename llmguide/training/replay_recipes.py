"""The settings that DQN and SAC have here, in place of SB3's defaults."""

_SHARED = {"learning_rate": 1e-3, "learning_starts": 256, "batch_size": 128}
RECIPES: dict[str, dict[str, object]] = {
    "dqn": {
        **_SHARED,
        "target_update_interval": 128,
        "exploration_initial_eps": 0.5,
        "exploration_final_eps": 0.01,
        "exploration_fraction": 0.8,
    },
    "sac": {**_SHARED, "tau": 0.02, "ent_coef": "auto_0.1"},
}

# One continuous action moves a body too little to be told from the noise in a value network. So
# SAC's targets sum many steps, and its horizon is never short.
RETURN_STEPS, SAC_START_DISCOUNT = {"dqn": 4, "sac": 10}, 0.95

ROLLOUT_STEPS, STEPS_PER_UPDATE = 32, 4
"""Both count the steps of all envs, so that the number of envs changes no ratio."""

BUFFER_STEPS, BUFFER_BYTES = 200_000, 2**30
