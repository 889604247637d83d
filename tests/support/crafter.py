"""The crafter package as it comes, for differential tests."""

from unittest import mock

import crafter
import numpy as np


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
