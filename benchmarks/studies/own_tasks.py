"""The envs and abstractions that the study files here name as `own_tasks:...`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import FromFunctions, FromModel, FromRollouts

SIDE, LIMIT = 9, 200
STOPS = [(0, 8), (8, 0), (8, 8)]
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def moved(state, move):
    row, column, stage = state
    row, column = (
        min(max(at + by, 0), SIDE - 1) for at, by in zip((row, column), move, strict=True)
    )
    return row, column, stage + (stage < 3 and (row, column) == STOPS[stage])


class Vault(gym.Env):
    """Fetch the key, unlock the door with it, and take the gold, in three corners of a room."""

    def __init__(self):
        place = spaces.MultiDiscrete([SIDE, SIDE])
        self.observation_space = spaces.Dict({"place": place, "stage": spaces.Discrete(4)})
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = (*self.np_random.integers(SIDE // 2, size=2).tolist(), 0)
        return self._obs(), {}

    def step(self, action):
        self.state = moved(self.state, list(MOVES.values())[action])
        done = self.state[2] == 3
        return self._obs(), float(done), done, False, {"is_success": done}

    def _obs(self):
        return {"place": np.array(self.state[:2]), "stage": self.state[2]}


def vault():
    return gym.wrappers.TimeLimit(Vault(), LIMIT)


by_functions = FromFunctions(
    state=lambda obs: (*obs["place"], obs["stage"]),
    moves=lambda state: {name: moved(state, move) for name, move in MOVES.items()},
    goal=lambda state: state[2] == 3,
    actions={name: action for action, name in enumerate(MOVES)},
)

VAULT_RULES = "Take the key. Unlocking the door uses up the key. Take the gold once it is unlocked."
VAULT_FACTS = {
    "has_key": lambda obs: obs["stage"] == 1,
    "door_unlocked": lambda obs: obs["stage"] >= 2,
    "has_gold": lambda obs: obs["stage"] == 3,
}
by_model = FromModel(
    VAULT_RULES,
    VAULT_FACTS,
    "has_gold",
    model="hf:HuggingFaceTB/SmolLM2-1.7B-Instruct",
    reply_tokens=64,
    span=16,
)

by_rollouts = FromRollouts(["position", "velocity"])


def hanoi():
    folder = Path(__file__).parent
    files = {"domain": folder / "hanoi.pddl", "problem": folder / "hanoi-4.pddl"}
    return gym.make("llmguide/PDDL-v0", **files, slip=0.1)
