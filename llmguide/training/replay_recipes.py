"""The settings that DQN and SAC have here, in place of SB3's defaults."""

_SHARED = {"learning_starts": 256, "batch_size": 128}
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

LEARNING_RATES = 1.5e-3, 1e-4
"""At the start of a `learn`, and at its end. Under γ the best action is better by so little that
large steps would keep changing it."""

# One continuous action moves a body too little to be told from the noise in a value network. So
# SAC's targets sum many steps, and its horizon is never short.
RETURN_STEPS = {"dqn": 4, "sac": 10}
SHAPED_DISCOUNT, UNSHAPED_DISCOUNT = {"dqn": 0.5, "sac": 0.95}, 0.95
"""Where the discount starts."""

GAP_WIDENING = 0.9
"""Once the discount has risen, DQN takes this share of an action's disadvantage off its target."""

ROLLOUT_STEPS, STEPS_PER_UPDATE = 32, 4
"""Both count the steps of all envs, so that the number of envs changes no ratio."""

BUFFER_STEPS, BUFFER_BYTES = 200_000, 2**30
