"""A grid level's layout, which is its cells and the agent's place and direction at the start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

import gymnasium as gym
from minigrid.minigrid_env import MiniGridEnv

MOST_WITHHELD = 1 / 3
"""A level has layouts to spare if training would lose at most this share of its draws."""


def layout_of(level: MiniGridEnv) -> Hashable:
    """A digest, since thousands may be kept. Two layouts that share one only cost a draw."""
    cells = tuple(cell.encode() if cell else () for cell in level.grid.grid)
    return hash((cells, level.grid.width, *map(int, level.agent_pos), int(level.agent_dir)))


def spare_layouts(env: gym.Env, count: int) -> frozenset[Hashable]:
    """The layouts of the first `count` seeds. It is empty if training cannot do without them.

    The chance that a new draw is one of them is estimated by the share that came up more than once
    (Good, 1953). It is empty too if a seed does not decide the layout.
    """

    def layout(seed: int) -> Hashable:
        env.reset(seed=seed)
        return layout_of(env.unwrapped)

    found = [layout(seed) for seed in range(count)]
    repeats = sum(times for times in Counter(found).values() if times > 1)
    seeded = all(layout(seed) == found[seed] for seed in range(3))
    return frozenset(found if seeded and repeats <= MOST_WITHHELD * count else ())
