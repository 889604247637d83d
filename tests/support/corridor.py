"""A user's own env with a transition table, and no attribute `s`."""

import gymnasium as gym


class Corridor(gym.Env):
    """The agent starts in cell 1. Action 0 goes left, 1 goes right, and the cell `end` pays 1."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, end=5, outcome=tuple):
        def row(cell):
            ways = (max(cell - 1, 0), cell + 1)
            return [[outcome([1.0, to, float(to == end), to == end])] for to in ways]

        self.P = [row(cell) for cell in range(end)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 1
        return self.cell, {}

    def step(self, action):
        _, after, reward, ended = self.P[self.cell][action][0]
        self.cell = int(after)
        return self.cell, reward, bool(ended), False, {}
