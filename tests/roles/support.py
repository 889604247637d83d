"""A user's own env and words, which llmguide has never seen."""

import gymnasium as gym
import numpy as np

PLACES = ("gate", "well", "barn", "mill")


class Farm(gym.Env):
    """Walk back (0) or on (1). Reaching the mill pays 1."""

    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return 0, {}

    def step(self, action):
        self.place, self.steps = max(self.place + 2 * int(action) - 1, 0), self.steps + 1
        done = self.place == 3
        return self.place, float(done), done, not done and self.steps == 8, {}


def caption(obs, info):
    return f"You are at the {PLACES[obs]}."


def event(before, action, after):
    return f"visit the {PLACES[after.obs]}" if before.obs != after.obs else None


def goals(caption):
    return ["visit the well", "visit the barn"]


def letters(texts):
    """An embedder: the count of each letter."""
    return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


def played(env, actions, seed=0):
    """The rewards and the infos."""
    env.reset(seed=seed)
    steps = [env.step(action) for action in actions]
    return np.array([step[1] for step in steps]).round(6).tolist(), [step[4] for step in steps]
