"""A small kitchen, in which a cake takes many steps, and most recipes lead nowhere."""

from __future__ import annotations

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.step_values import checked_action


class Recipe(NamedTuple):
    uses: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


RECIPES = {
    **dict.fromkeys(("wheat", "egg", "milk", "sugar", "firewood", "lemon", "water"), Recipe()),
    "flour": Recipe(("wheat", "wheat")),
    "butter": Recipe(("milk", "milk")),
    "hot oven": Recipe(("firewood", "firewood")),
    "batter": Recipe(("flour", "egg", "egg", "butter")),
    "sponge": Recipe(("batter",), ("hot oven",)),
    "icing": Recipe(("sugar", "butter")),
    "cake": Recipe(("sponge", "icing")),
    "omelette": Recipe(("egg", "egg")),
    "lemonade": Recipe(("lemon", "sugar", "water")),
    "porridge": Recipe(("wheat", "milk")),
    "noodles": Recipe(("flour", "water")),
    "pancake": Recipe(("batter",)),
    "caramel": Recipe(("sugar", "sugar"), ("hot oven",)),
}
NAMES = sorted(RECIPES)
MOST = 4


class Bakery(gym.Env):
    """Action i makes one of thing i, if the kitchen has what that takes, and up to 4 of each.

    An observation is the count of each of the `names`. A cake pays 1, and ends the episode.
    """

    names = tuple(NAMES)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, MOST, (len(NAMES),), np.float32)
        self.action_space = spaces.Discrete(len(NAMES))
        self._counts = dict.fromkeys(NAMES, 0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._counts = dict.fromkeys(NAMES, 0)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        counts, (uses, needs) = (
            self._counts,
            RECIPES[made := NAMES[checked_action(action, len(NAMES))]],
        )
        enough = all(counts[each] >= max(uses.count(each), 1) for each in uses + needs)
        if enough and counts[made] < MOST:
            counts[made] += 1
            for each in uses:
                counts[each] -= 1
        won = counts["cake"] > 0
        return self._observation(), float(won), won, False, {"is_success": won}

    def _observation(self) -> np.ndarray:
        return np.array([*self._counts.values()], np.float32)
