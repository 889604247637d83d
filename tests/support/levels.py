"""Level ids, and ways to play them."""

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions import abstraction_of
from llmguide.core import Plan, PlanResult
from llmguide.envs.sources import create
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


class Drawn(MiniGridEnv):
    """A user's own level, from rows of symbols. Capitals are locked doors, and ^>v< the agent."""

    def __init__(self, *rows, max_steps=100):
        self.rows = rows
        space = MissionSpace(mission_func=_mission)
        super().__init__(space, width=len(rows[0]), height=len(rows), max_steps=max_steps)

    def _gen_grid(self, width, height):
        things = {
            "#": Wall,
            "~": Lava,
            "*": Goal,
            "_": Floor,
            "o": Ball,
            "r": lambda: Key("red"),
            "b": lambda: Key("blue"),
            "R": lambda: Door("red", is_locked=True),
            "B": lambda: Door("blue", is_locked=True),
            "|": lambda: Door("green"),
            "x": lambda: Box("grey", Key("red")),
        }
        self.grid = Grid(width, height)
        for y, row in enumerate(self.rows):
            for x, symbol in enumerate(row):
                if symbol in things:
                    self.grid.set(x, y, things[symbol]())
                elif symbol != ".":
                    self.agent_pos, self.agent_dir = (x, y), ">v<^".index(symbol)


def _mission():
    return "get to the goal"


def drawn(*rows, **options):
    level = Drawn(*rows, **options)
    level.reset(seed=0)
    return level, abstraction_of(level).ground()


def unsolvable():
    return Drawn("#####", "#>R*#", "#####", max_steps=5)


class Fixed:
    """A user's planner that always gives the same steps."""

    def __init__(self, *steps, level="subgoals"):
        self._plan = Plan(steps, level)

    def plan(self, problem):
        return PlanResult(self._plan, "fixed")


KEY_PLAN = ("pick up the yellow key", "open the yellow door", "go to the goal")
