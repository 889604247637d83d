"""A run's levels: made by minigrid, planned once, and kept as arrays."""

from __future__ import annotations

import time
from collections.abc import Collection, Hashable

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.abstractions.grid.world import used_bytes
from llmguide.core import CountingPlanner
from llmguide.envs.grid.layouts import layout_of
from llmguide.envs.grid.mission_text import MATCHES_SIZE, MISSION_SIZE, mission_code
from llmguide.shaping.grid.bonus import PlanBonus
from llmguide.shaping.grid.subgoal_table import SUBGOAL, TABLE_SIZE, compile_subgoals

UNPLANNED = -1


class LevelPool:
    """Level i is minigrid's for `seeds[i]`. It is made when an episode first needs it.

    A seed that gives a layout in `skipped` is raised until it gives another.

    `seconds` is the time spent on making and planning levels.
    """

    def __init__(
        self,
        level: MiniGridEnv,
        seeds: np.ndarray,
        guide: CountingPlanner | None,
        medic: bool,
        skipped: Collection[Hashable],
    ) -> None:
        self.size = size = len(seeds)
        self.drawn, self.seeds, self._skipped = seeds, seeds.copy(), skipped
        self._level, self._guide, self._medic = level, guide, medic
        self._abstraction = GridAbstraction(level)
        self.worlds = np.zeros((0, 0), np.uint8)
        self.missions = np.zeros((size, MATCHES_SIZE + MISSION_SIZE), np.uint8)
        self.subgoals = np.zeros((size, TABLE_SIZE if guide else 0), SUBGOAL)
        self.lengths = np.full(size, UNPLANNED, np.int32)
        self.plans: list[tuple[tuple[str, ...] | None, str | None]] = []
        self.phrases: list[tuple[str, ...]] = []
        self.bonuses: dict[int, PlanBonus] = {}
        self.seconds = 0.0

    def __len__(self) -> int:
        return len(self.plans)

    def add(self) -> bool:
        """Make the next level. False if it should have a plan, and has none."""
        start = time.perf_counter()
        planned = self._make(len(self))
        self.seconds += time.perf_counter() - start
        return planned

    def _make(self, index: int) -> bool:
        self._level.gen_obs = dict  # minigrid's view, which nobody reads, can be most of a reset.
        try:
            self._level.reset(seed=int(self.seeds[index]))
            while self._skipped and layout_of(self._level) in self._skipped:
                self.seeds[index] += 1
                self._level.reset(seed=int(self.seeds[index]))
        finally:
            del self._level.gen_obs
        problem = self._abstraction.ground()
        world = np.frombuffer(used_bytes(problem.initial.world), np.uint8)
        if not index:
            self.worlds = np.zeros((self.size, len(world)), np.uint8)
        self.worlds[index], self.missions[index] = world, mission_code(self._level.mission)
        result = self._guide.plan(problem) if self._guide else None
        if result is None or result.plan is None:
            self.plans.append((None, None))
            self.phrases.append(())
            return result is None
        subgoals, phrases = compile_subgoals(problem, result.plan)
        self.subgoals[index, : len(subgoals)], self.lengths[index] = subgoals, len(subgoals)
        self.plans.append((result.plan.steps, result.origin))
        self.phrases.append(phrases)
        if self._medic:
            self.bonuses[index] = PlanBonus(problem, result.plan)
        return True
