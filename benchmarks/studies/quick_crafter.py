"""One symbolic Crafter game on the compiled env's kernels, which tests hold equal to crafter."""

import numpy as np

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.jit import kernel
from llmguide.envs.crafter.env import CrafterEnv, game_info
from llmguide.envs.crafter.player import step
from llmguide.envs.crafter.state import GAME
from llmguide.envs.crafter.symbols import SYMBOLS, write_symbols
from llmguide.envs.crafter.worlds import generate, world_seed


@kernel
def _step(scenes, games, action):
    return step(scenes[0], games[0], action)


class _Game:
    """Stands in for the package's game, which takes five times as long."""

    def __init__(self, scenes):
        self._scenes, self._games = scenes, np.zeros(1, GAME)

    def start(self, seed, episode):
        self._step = 0
        generate(np.random.RandomState(world_seed(seed, episode)), self._scenes, self._games)

    def step(self, action):
        self._step += 1
        reward = _step(self._scenes, self._games, action)
        return None, reward, self._scenes["inventory"][0, c.HEALTH] == 0, None


class QuickCrafter(CrafterEnv):
    def __init__(self, goal):
        super().__init__("symbolic", goal)
        self.game = _Game(self.scenes)

    def _observe(self):
        inventory = dict(zip(c.ITEMS, self.scenes["inventory"][0].tolist(), strict=True))
        done = dict(zip(c.ACHIEVEMENTS, self.scenes["achievements"][0].tolist(), strict=True))
        write_symbols(self.scenes, 0, obs := np.empty(SYMBOLS, np.float32))
        return obs, game_info(inventory, done, self.goal)


def stone_pickaxe():
    return QuickCrafter("make_stone_pickaxe")
