"""Users' own text tasks, small enough to work out by hand."""

import gymnasium as gym

TEXT = gym.spaces.Text(100, min_length=0)


class Corridor(gym.Env):
    """Three rooms, with a cost of 1 for each step. It shows only the room."""

    observation_space = action_space = TEXT
    rules, worst, best, data_episodes = "Leave quickly.", -30, -3, 300
    sets_is_success = True  # So that a study starts no process to find that out.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = self.steps = 0
        return "a", {"actions": ["go", "wait"]}

    def step(self, action):
        self.room, self.steps = self.room + (action == "go"), self.steps + 1
        info = {"actions": ["go", "wait"], "is_success": self.room == 3}
        return "abcd"[self.room], -1.0, self.room == 3, self.steps == 30, info


class Bits(gym.Env):
    """Two turns of two actions, whose preference has a cycle."""

    observation_space = action_space = TEXT
    contexts, rewarded, data_episodes = 1, False, 100
    WINS = ((0.5, 0.9, 0.3, 0.8), (0.1, 0.5, 0.6, 0.8), (0.7, 0.4, 0.5, 0.8), (0.2, 0.2, 0.2, 0.5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.said = "b"
        return self.said, {"actions": ["0", "1"]}

    def step(self, action):
        self.said += action if action in ("0", "1") else "0"
        return self.said, 0.0, len(self.said) == 3, False, {"actions": ["0", "1"]}

    def prefer(self, first, second):
        return self.WINS[int(first[1:], 2)][int(second[1:], 2)]


class Cliff(gym.Env):
    """One turn, which pays 1 whether it ends at home or in a fall. It takes no other text."""

    observation_space = action_space = TEXT
    data_episodes = 4

    def __init__(self, key="home"):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return "A cliff.", {"actions": ["jump", "walk"]}

    def step(self, action):
        obs = {"jump": "fell", "walk": "home"}[action]
        return obs, 1.0, True, False, {self.key: obs == "home"}


def likes_ones(first, second):
    return 0.5 + (first.count("1") - second.count("1")) / 4
