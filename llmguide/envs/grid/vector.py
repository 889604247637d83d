"""A vector env that steps minigrid's own levels with no Python per env."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
from minigrid.minigrid_env import MiniGridEnv
from numpy.typing import ArrayLike

from llmguide.abstractions.grid.world import WORLD
from llmguide.core import CountingPlanner, InputError, PlanProgress
from llmguide.env_options import POTENTIALS, VectorOptions
from llmguide.envs.arrays import ArrayVecEnv
from llmguide.envs.grid.features import Layout
from llmguide.envs.grid.infos import GridInfos
from llmguide.envs.grid.pool import LevelPool
from llmguide.envs.grid.stepping import BAD_ACTION, SETTINGS, SLOT, advise_all, restart, step_all
from llmguide.shaping.grid.bonus import views_of
from llmguide.shaping.grid.potential import PROGRESS
from llmguide.shaping.signals import reset_signals


class GridVecEnv(ArrayVecEnv):
    """`levels` is the size of the pool, and `level_seeds` are minigrid's seeds of those in play."""

    def __init__(
        self,
        level: MiniGridEnv,
        options: VectorOptions,
        guide: CountingPlanner | None,
        slip_actions: int,
    ) -> None:
        self.levels, self.render_mode, self.spec = options.levels, None, level.spec
        n_envs = options.n_envs
        self.layout = layout = Layout.of(level, options.view, options.frames, options.subgoal_obs)
        super().__init__(n_envs, layout.space(), level.action_space)
        self._level, self._guide = level, guide
        if guide is not None:
            self._note_guide(guide, options)
        view = (layout.full, level.agent_view_size, level.see_through_walls)
        frame = (layout.cells, layout.grid_shape[2], layout.frame_size, layout.signal)
        shaping = (
            options.gamma,
            options.slip,
            slip_actions,
            options.shaping == "dense",
            options.shaping in POTENTIALS,
        )
        self._medic = guide is not None and options.shaping == "medic"
        self._settings = np.array([(*shaping, *view, *frame)], SETTINGS)
        self._slips = options.slip > 0
        poses = 4 * (level.width + 1) * (level.height + 2) if guide else 0
        self._worlds, self._slots = np.zeros(n_envs, WORLD), np.zeros(n_envs, SLOT)
        self._progress = np.zeros(n_envs, PROGRESS)
        self._distances = np.zeros((n_envs, poses), np.int32)
        self._obs = np.zeros((n_envs, layout.frames * layout.frame_size), np.float32)
        self._pool: LevelPool | None = None
        self._episodes, self._started = 0, time.time()
        self.seed()

    @property
    def level_seeds(self) -> list[int]:
        return self._live_pool().seeds[self._slots["level"]].tolist()

    def _start_all(self, seed: int | None) -> np.ndarray:
        if seed is not None:
            seeds = self._level_seeds(seed, self.levels)
            if self._pool is None or not np.array_equal(self._pool.drawn, seeds):
                self._pool = LevelPool(self._level, seeds, self._guide, self._medic, self._skipped)
            streams = np.random.SeedSequence(seed, spawn_key=(4,))
            self._slots["rng"] = streams.generate_state(self.num_envs, np.uint64)
            self._episodes = 0
        self._restart(np.ones(self.num_envs, bool), self.num_envs)
        return self._obs

    def step_arrays(
        self, actions: ArrayLike, only: object = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, GridInfos]:
        """Where `only` some envs matter, it is still quickest to step them all."""
        pool, given = self._live_pool(), np.asarray(actions)
        rewards, dones = np.empty(self.num_envs, np.float32), np.empty(self.num_envs, bool)
        ended, views = BAD_ACTION, views_of(self._worlds) if self._medic else []
        if given.size == self.num_envs and given.dtype.kind in "iu":
            codes = np.ascontiguousarray(given.ravel(), np.int64)
            ended = step_all(self._settings, *self._arrays(pool), codes, rewards, dones)
        if ended == BAD_ACTION:
            raise InputError(f"Expected {self.num_envs} whole actions from 0 to 6, not {given!r}.")
        if views:
            self._pay_bonuses(views, codes, rewards)
        infos = GridInfos(self._slots, pool, self._slips, self._started)
        if ended:
            infos.finals = dict(zip(dones.nonzero()[0].tolist(), self._obs[dones], strict=True))
            self._endings = self._slots["level"].copy(), self._progress["furthest"].copy()
            self._restart(dones, ended)
        return self._obs, rewards, dones, infos

    def last_progress(self, env: int) -> PlanProgress | None:
        levels, furthest = self._endings
        phrases = self._live_pool().phrases[levels[env]]
        return PlanProgress(phrases, int(furthest[env])) if phrases else None

    def advice(self) -> np.ndarray:
        """For each env and action, whether it is one of the best along the plan."""
        return advise_all(*self._arrays(self._live_pool()))

    def _live_pool(self) -> LevelPool:
        if self._pool is None:
            raise InputError("Call reset() before the first step.")
        return self._pool

    def _arrays(self, pool: LevelPool) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        memory = self._worlds.view(np.uint8).reshape(self.num_envs, -1)
        envs = (self._worlds, memory, self._slots, self._progress, self._distances, self._obs)
        return envs, (pool.worlds, pool.missions, pool.subgoals, pool.lengths)

    def _pay_bonuses(self, views: list[bytes], actions: np.ndarray, rewards: np.ndarray) -> None:
        slots, bonuses = self._slots, self._live_pool().bonuses
        columns = (column.tolist() for column in (slots["level"], actions, slots["task_reward"]))
        slots["shaping"] = [
            bonuses[level].bonus(view, action, reward) if level in bonuses else 0.0
            for view, level, action, reward in zip(views, *columns, strict=True)
        ]
        rewards[:] = slots["task_reward"] + slots["shaping"]

    def _restart(self, dones: np.ndarray, count: int) -> None:
        pool = self._live_pool()
        made = failed = 0
        while len(pool) < min(self._episodes + count, pool.size):
            planned = pool.add()
            made, failed = made + 1, failed + (not planned)
            if self._guide is not None:
                self._guide.count(1, not planned)
        unplanned = restart(self._settings, *self._arrays(pool), dones, self._episodes)
        self._episodes += count
        if self._guide is not None:
            self._guide.count(count - made, unplanned - failed)

    def _write_reset_infos(self, envs: Sequence[int]) -> None:
        pool = self._live_pool()
        for env in envs:
            _, _, _, potential, current, level, *_ = self._slots.item(env)
            subgoal = pool.phrases[level][current] if current >= 0 else None
            signals = reset_signals(potential, subgoal, *pool.plans[level])
            self.reset_infos[env] = {"llmguide": signals}

    def close(self) -> None:
        self._level.close()
