"""Level ids, and ways to play them."""

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np

from llmguide.abstractions import abstraction_of
from llmguide.abstractions.grid.quiet import quiet
from llmguide.envs.registry import create
from llmguide.planners import make_planner

REFUSED = ("Dynamic-Obstacles", "Memory", "Playground")
BABYAI = [name for name in gym.registry if name.startswith("BabyAI-")]
MINIGRID = [
    name
    for name in gym.registry
    if name.startswith("MiniGrid-") and not any(part in name for part in (*REFUSED, "WFC"))
]
DOORKEY = "MiniGrid-DoorKey-8x8-v0"


def grounded(name, seed=0):
    """A bare level after reset, and its problem."""
    level = create(name).unwrapped
    with quiet():
        level.reset(seed=seed)
    return level, abstraction_of(level).ground()


def search_actions(problem):
    """The env actions of the `search` plan, or none."""
    plan = make_planner("search", max_nodes=50).plan(problem).plan
    return problem.refine(plan) if plan else []


class MixedPlayer:
    """Follows some or all of a plan, and then plays at random, with a liking for objects."""

    ODDS = (0.12, 0.12, 0.25, 0.17, 0.17, 0.14, 0.03)

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.script = []

    def begin(self, level):
        actions = search_actions(abstraction_of(level).ground())
        keep = self.rng.choice([len(actions), len(actions), self.rng.integers(len(actions) + 1)])
        self.script = actions[:keep]

    def act(self):
        return self.script.pop(0) if self.script else int(self.rng.choice(7, p=self.ODDS))
