"""HierarchyCraft's MineHcraft, stepped as arrays. The rules are read from the installed package.

That package is under the GPL, and is no dependency of llmguide: pip install hcraft==2.0.1
"""

from functools import cache

import gymnasium as gym
import numpy as np
from hcraft.examples.minecraft.env import MineHcraftEnv
from hcraft.task import GetItemTask

EPISODE = 200
WORLD = MineHcraftEnv().world
ITEMS, ZONES, PLACED = (
    [each.name for each in kind] for kind in (WORLD.items, WORLD.zones, WORLD.zones_items)
)
NAMES = [*ITEMS, *(f"in {zone}" for zone in ZONES), *(f"placed {item}" for item in PLACED)]


def stock(goal):
    """The package's own env, which takes about 1.7 ms a step."""
    task = GetItemTask(WORLD.items[ITEMS.index(goal)], reward=1)
    return MineHcraftEnv(purpose=task, max_step=EPISODE)


@cache
def _rules():
    """For each action: the least and most of each entry, its change, and where it leads."""
    count, first_placed = len(WORLD.transformations), len(ITEMS) + len(ZONES)
    least, change = np.zeros((2, count, len(NAMES)), np.int32)
    most, there = np.full_like(least, 10**6), np.zeros((count, len(PLACED)), np.int32)
    destinations = np.full(count, -1)
    for action, rule in enumerate(WORLD.transformations):
        for owner, operations in rule._inventory_operations.items():
            given = {
                operation.name: array
                for operation, array in operations.items()
                if array is not None
            }
            assert "MAX" not in given
            if owner.name == "DESTINATION":
                assert not np.any(given.get("APPLY", 0))
                there[action] = given["MIN"]
                continue
            part = {"PLAYER": slice(len(ITEMS)), "CURRENT": slice(first_placed, None)}[owner.name]
            least[action, part], change[action, part] = given.get("MIN", 0), given.get("APPLY", 0)
        if rule.zone is not None:
            least[action, len(ITEMS) + ZONES.index(rule.zone.name)] = 1
        if rule.destination is not None:
            destinations[action] = zone = ZONES.index(rule.destination.name)
            most[action, len(ITEMS) + zone] = 0
    return least, most, change, there, destinations


class Arrays(gym.Env):
    """The same game. With `swapped`, each pair of items trades places in all the rules.

    The names then no longer say what the things do, and what a model knows of them is wrong.
    """

    def __init__(self, goal, swapped=()):
        own = stock(goal)
        self.observation_space = gym.spaces.Box(0, own.observation_space.high)
        self.action_space, self._goal = gym.spaces.Discrete(own.action_space.n), ITEMS.index(goal)
        own.reset()
        self._first = own.state.observation.astype(np.int32), own.state.zones_inventories.copy()
        least, most, self._change, self._there, self._destinations = _rules()
        # Each condition once, as sign * entry >= bound, grouped by action.
        signs = np.hstack([least > 0, most == 0])
        actions, columns = np.nonzero(signs)
        self._actions, self._columns = actions, columns % len(NAMES)
        self._signs = np.where(columns < len(NAMES), 1, -1)
        self._bounds = least[actions, self._columns] * (self._signs > 0)
        self._portals = np.flatnonzero(self._there.any(1))
        self._order = np.arange(len(NAMES))
        for pair in swapped:
            one, other = map(NAMES.index, pair)
            self._order[[one, other]] = other, one

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._now, self._placed = (each.copy() for each in self._first)
        self._zone, self._steps = ZONES.index("forest"), 0
        return self._observe(), {}

    def _observe(self):
        self._legal = legal = np.ones(self.action_space.n, bool)
        legal[self._actions[self._signs * self._now[self._columns] < self._bounds]] = False
        if legal[portals := self._portals].any():
            legal[portals] &= (
                self._placed[self._destinations[portals]] >= self._there[portals]
            ).all(1)
        return self._now[self._order].astype(np.float32)

    def action_masks(self):
        return self._legal

    def step(self, action):
        now, reward, first_placed = self._now, -1.0, len(ITEMS) + len(ZONES)
        self._steps += 1
        if self._legal[action]:
            now += self._change[action]
            reward = float(now[self._goal] > 0)
            if (zone := self._destinations[action]) >= 0:
                self._placed[self._zone], now[len(ITEMS) + self._zone] = now[first_placed:], 0
                self._zone, now[first_placed:], now[len(ITEMS) + zone] = zone, self._placed[zone], 1
        won = bool(now[self._goal] > 0)
        return self._observe(), reward, won, self._steps >= EPISODE, {"is_success": won}


def iron_pickaxe():
    return Arrays("iron_pickaxe")


def diamond():
    return Arrays("diamond")


def enchanting_table():
    return Arrays("enchanting_table")


def changed_diamond():
    """Swords dig, clocks smelt, and each material does another's work."""
    tools = [(f"{made}_pickaxe", f"{made}_sword") for made in ("wood", "stone", "iron")]
    materials = [("cobblestone", "leather"), ("stick", "egg"), ("wood_plank", "paper")]
    metals = [("iron_ore", "dirt"), ("iron_ingot", "book"), ("furnace", "clock")]
    return Arrays("diamond", [*tools, *materials, *metals])
