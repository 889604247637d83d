"""What the stored studies name. Their runs are keyed by this file's text, so never edit it."""

import gymnasium as gym

from llmguide.abstractions import FromRollouts

cells = FromRollouts({"row": lambda obs: obs // 4, "column": lambda obs: obs % 4}, steps=200)


def caption(obs, info):
    return "The walk is over." if obs in (5, 7, 11, 12, 15) else "You are on the ice."


def goals(caption):
    return ["end the walk"]


def shorter(first, second):
    return 0.5 + (len(second) - len(first)) / 100


class Corridor(gym.Env):
    observation_space = action_space = gym.spaces.Text(100, min_length=0)
    rules, worst, best, data_episodes = "Leave quickly.", -8, -3, 12

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = self.steps = 0
        return "a", {"actions": ["go", "wait"]}

    def step(self, action):
        self.room, self.steps = self.room + (action == "go"), self.steps + 1
        info = {"actions": ["go", "wait"], "is_success": self.room == 3}
        return "abcd"[self.room], -1.0, self.room == 3, self.steps == 8, info
