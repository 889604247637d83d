"""The crafter package as it comes, for differential tests."""

from unittest import mock

import crafter
import gymnasium as gym
import numpy as np

import llmguide
from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.reader import problem_of
from llmguide.core import Plan
from llmguide.shaping.crafter.potential import CrafterPotential


class Reference(crafter.Env):
    """Stock Crafter with the two changes that docs/crafter.md names, and nothing else."""

    def _balance_chunk(self, chunk, objs):
        super()._balance_chunk(chunk, sorted(objs, key=lambda each: tuple(each.pos)))

    def render(self, size=None):
        noise = np.random.default_rng((self._seed, self._episode, self._step))
        with mock.patch.object(self._world, "random", noise):
            return super().render(size)


def eventful_action(rng):
    """Random, but with more moves and blows, and little sleep."""
    return int(rng.choice([rng.integers(1, 6), 5, rng.integers(17)], p=[0.6, 0.2, 0.2]))


def meadow(things=(), **inventory):
    """The agent at (32, 32) on grass, with `things` as (dx, dy, material)."""
    scenes = np.zeros(1, c.SCENE)
    scenes["ground"], scenes["x"], scenes["y"], scenes["inventory"] = c.GRASS, 32, 32, c.INITIAL
    scenes["daylight"] = 1
    for dx, dy, material in things:
        scenes["ground"][0, 32 + dx, 32 + dy] = material
    for item, count in inventory.items():
        scenes["inventory"][0, c.ITEMS.index(item)] = count
    return scenes


def potential_of(goal, shaping="dense", steps=None):
    problem = problem_of(goal)
    plan = Plan(steps) if steps else llmguide.make_planner("search").plan(problem).plan
    return CrafterPotential(problem, plan, shaping)


def guided(goal=None, **options):
    game = gym.make("llmguide/CrafterSymbolic-v0")
    return llmguide.wrap(game, "search", goal=goal, **options)


def walk(env, seed, noise=0.1, most=700):
    """The scripted walker's episode, with some random actions, as (action, *what step returns)."""
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    for _ in range(most):
        action = eventful_action(rng) if rng.random() < noise else env.potential.action
        yield action, *(outcome := env.step(action))
        if outcome[2] or outcome[3]:
            return
