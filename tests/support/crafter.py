"""The crafter package as it comes, for differential tests."""

from unittest import mock

import crafter
import gymnasium as gym
import numpy as np

import llmguide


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
