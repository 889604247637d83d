"""The crafter package's own game, made repeatable and spared the work that no trace shows."""

from __future__ import annotations

from typing import Any

import crafter
import numpy as np
from crafter import constants, engine, objects

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.scene import SIDE
from llmguide.envs.crafter.state import CHUNK, GAME
from llmguide.envs.crafter.worlds import generate, world_seed

_CREATURES = {c.ZOMBIE: objects.Zombie, c.SKELETON: objects.Skeleton}
_NAMES = (None, *constants.materials)


class _World(engine.World):
    """The same answers, without numpy's cost for each coordinate."""

    def __getitem__(self, pos: Any) -> tuple[str | None, Any]:
        x, y = pos.tolist() if isinstance(pos, np.ndarray) else pos
        if not (0 <= x < SIDE and 0 <= y < SIDE):
            return None, None
        return _NAMES[self._mat_map.item(x, y)], self._objects[self._obj_map.item(x, y)]

    def move(self, obj: Any, pos: Any) -> None:
        (x, y), (to_x, to_y) = obj.pos.tolist(), pos.tolist()
        if obj.removed or (x // CHUNK, y // CHUNK) != (to_x // CHUNK, to_y // CHUNK):
            super().move(obj, pos)
        else:
            self._obj_map[to_x, to_y], self._obj_map[x, y] = self._obj_map.item(x, y), 0
            obj.pos = pos

    @property
    def objects(self) -> list[Any]:
        return list(filter(None, self._objects))


class _Player(objects.Player):
    def distance(self, target: Any) -> int:
        (x, y), (to_x, to_y) = self.pos.tolist(), getattr(target, "pos", target).tolist()
        return abs(to_x - x) + abs(to_y - y)


class StockGame(crafter.Env):
    """Its `step` and its objects are the package's. It draws nothing, so it loads no textures."""

    def __init__(self) -> None:
        self._world = _World((SIDE, SIDE), constants.materials, (CHUNK, CHUNK))
        self._view, self._reward, self._length = (9, 9), True, None

    def start(self, seed: int, episode: int) -> None:
        """As `crafter.Env(seed=seed)` does at its reset number `episode`."""
        world, scenes, games = self._world, np.zeros(1, c.SCENE), np.zeros(1, GAME)
        self._step, self._unlocked = 0, set[str]()
        world.reset(world_seed(seed, episode))
        self._update_time()
        generate(world.random, scenes, games)
        (scene,), (game,) = scenes, games
        world.random.set_state(("MT19937", game["key"], int(game["used"])))
        world._mat_map[:] = scene["ground"]
        self._player = player = _Player(world, (scene["x"], scene["y"]))
        self._last_health = player.health
        world.add(player)
        columns = (game[name][1 : game["count"] + 1].tolist() for name in ("kind", "x", "y"))
        for kind, *pos in zip(*columns, strict=True):
            hostile = _CREATURES.get(kind)
            world.add(hostile(world, pos, player) if hostile else objects.Cow(world, pos))

    def _balance_chunk(self, chunk: Any, objs: Any) -> None:
        """Crafter picks the creature that vanishes from a set, whose order differs between runs."""
        super()._balance_chunk(chunk, sorted(objs, key=lambda each: each.pos.tolist()))

    def _obs(self) -> None:
        return None

    def _sem_view(self) -> None:
        return None
