"""A vector env that steps Crafter games with no Python per env."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.reader import problem_of
from llmguide.abstractions.jit import kernel
from llmguide.core import CountingPlanner, InputError, PlanProgress, PlanResult
from llmguide.env_options import VectorOptions
from llmguide.envs.arrays import ArrayVecEnv, LazyInfos
from llmguide.envs.crafter.env import PIXELS, CrafterEnv, game_info
from llmguide.envs.crafter.pixels import paint
from llmguide.envs.crafter.player import step
from llmguide.envs.crafter.state import GAME
from llmguide.envs.crafter.symbols import SYMBOLS, write_symbols
from llmguide.envs.crafter.worlds import generate, world_seed
from llmguide.envs.flat import signal_channel
from llmguide.shaping.crafter.agenda import AGENDA, agenda_of
from llmguide.shaping.crafter.memory import PROGRESS
from llmguide.shaping.crafter.potential import (
    PHRASES,
    READS,
    advice_of,
    measure,
    progress_along,
    write_signal,
)
from llmguide.shaping.potentials import SIGNAL_SIZE, shaping_reward
from llmguide.shaping.signals import InfoLoggingTaskReturn, reset_signals, step_signals
from llmguide.success import FROM_FLAG, Outcome

_SETTINGS = np.dtype(
    [
        ("gamma", "f8"),
        ("goal", "i8"),
        ("length", "i8"),
        ("symbols", "i8"),
        ("reads", "i8"),
        ("pays", "?"),
        ("planned", "?"),
    ]
)
_SLOT = np.dtype(
    [
        ("reward", "f8"),
        ("total", "f8"),
        ("shaping", "f8"),
        ("potential", "f8"),
        ("subgoal", "i8"),
        ("length", "i8"),
        ("terminated", "?"),
        ("truncated", "?"),
        ("inventory", "i8", len(c.ITEMS)),
        ("achievements", "i8", len(c.ACHIEVEMENTS)),
    ],
    align=True,
)


class CrafterVecEnv(ArrayVecEnv):
    """It plays the same games as the plain path does. All of them share one plan.

    The kernels write `_numbers`, which are the symbols, if any, and then the signal, if any.
    Pictures are painted on `_canvases`, whose channels come first, as a learner wants them.
    """

    family, levels = "crafter", None

    def __init__(
        self, env: CrafterEnv, options: VectorOptions, guide: CountingPlanner | None
    ) -> None:
        n_envs = options.n_envs
        self.render_mode, self.spec, self._goal, self._guide = None, env.spec, env.goal, guide
        symbols = SYMBOLS * env.symbolic
        self._numbers = np.zeros((n_envs, symbols + SIGNAL_SIZE * options.subgoal_obs), np.float32)
        self._canvases: np.ndarray | None = None
        space: spaces.Space
        if env.symbolic:
            space = spaces.Box(0, 1, self._numbers.shape[1:], np.float32)
        else:
            self._canvases = np.zeros((n_envs, 3 + options.subgoal_obs, PIXELS, PIXELS), np.uint8)
            space = spaces.Box(0, 255, self._obs.shape[1:], np.uint8)
        super().__init__(n_envs, space, env.action_space)
        if guide is not None:
            self._note_guide(guide, options)
        goal = c.ACHIEVEMENTS.index(env.goal) if env.goal else -1
        shaping = (READS.get(options.shaping, 0), options.shaping != "none", False)
        self._settings = np.array([(options.gamma, goal, env.length, symbols, *shaping)], _SETTINGS)
        self._scenes, self._games = np.zeros(n_envs, c.SCENE), np.zeros(n_envs, GAME)
        self._progress, self._slots = np.zeros(n_envs, PROGRESS), np.zeros(n_envs, _SLOT)
        self._agendas = np.zeros(1, AGENDA)
        self._arrays = (self._scenes, self._progress, self._slots, self._agendas, self._numbers)
        self._everyone, self._random = np.arange(n_envs), np.random.RandomState(0)
        self._achieved = self._slots["achievements"].copy()
        self._streams: list[list[int]] = []
        self._result: PlanResult | None = None
        self._started = time.time()

    @property
    def _obs(self) -> np.ndarray:
        return self._numbers if self._canvases is None else self._canvases.transpose(0, 2, 3, 1)

    def _paint(self, envs: np.ndarray) -> None:
        if self._canvases is None:
            return
        steps = self._slots["length"].tolist()
        paint(self._scenes, envs, self._canvases, lambda env: (*self._streams[env], steps[env]))
        for env in envs.tolist() if self._numbers.size else ():
            self._canvases[env, 3] = signal_channel(self._numbers[env], (PIXELS, PIXELS))

    def _start_all(self, seed: int | None) -> np.ndarray:
        if seed is not None:
            seeds = self._level_seeds(seed, self.num_envs)
            self._streams = [[each, 0] for each in seeds.tolist()]
        if self._guide is not None and self._result is None:
            self._result = result = self._guide.plan(problem := problem_of(self._goal))
            if result.plan is not None:
                agenda_of(problem, result.plan, self._agendas)
                self._settings["planned"] = True
        for env in range(self.num_envs):
            self._start(env)
        return self._obs

    def _start(self, env: int) -> None:
        if self._guide is not None:
            self._guide.count(1, not self._settings["planned"][0])
        self._streams[env][1] += 1
        while world_seed(*self._streams[env]) in self._skipped:
            self._streams[env][1] += 1
        self._random.seed(world_seed(*self._streams[env]))
        generate(self._random, self._scenes[env : env + 1], self._games[env : env + 1])
        self._progress[env], self._slots[env] = 0, 0
        _observe(self._settings, *self._arrays, env)
        self._paint(self._everyone[env : env + 1])

    def step_arrays(
        self, actions: ArrayLike, only: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, LazyInfos]:
        if not self._streams:
            raise InputError("Call reset() before the first step.")
        given, envs = np.asarray(actions), self._everyone if only is None else np.array(only)
        rewards, dones = np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        if not (
            given.size == self.num_envs
            and given.dtype.kind in "iu"
            and _step_all(
                *(self._settings, *self._arrays, self._games, envs),
                *(np.ascontiguousarray(given.ravel(), np.int64), rewards, dones),
            )
        ):
            raise InputError(f"Expected {self.num_envs} whole actions from 0 to 16, not {given!r}.")
        self._paint(envs)
        infos = _Infos(self._slots, self._goal, self._started)
        for env in dones.nonzero()[0].tolist():
            infos.finals[env] = self._obs[env].copy()
            self._achieved[env] = self._slots["achievements"][env]
            self._start(env)
        return self._obs, rewards, dones, infos

    def last_progress(self, env: int) -> PlanProgress | None:
        planned = self._settings["planned"][0]
        return progress_along(self._agendas, self._achieved[env]) if planned else None

    def advice(self) -> np.ndarray:
        """For each env and action, whether the scripted walker may take it."""
        return advice_of(self._progress)

    def _write_reset_infos(self, envs: Sequence[int]) -> None:
        result = self._result
        plan = (result.plan.steps, result.origin) if result and result.plan else (None, None)
        for env in envs:
            slot: Any = self._slots.item(env)
            signals = reset_signals(slot[3], _phrase(slot[4]), *plan)
            self.reset_infos[env] = {**_game_info(slot, self._goal), "llmguide": signals}

    def close(self) -> None:
        pass


def _phrase(subgoal: int) -> str | None:
    return PHRASES[subgoal] if subgoal >= 0 else None


def _game_info(slot: tuple[Any, ...], goal: str | None) -> dict[str, Any]:
    inventory = dict(zip(c.ITEMS, slot[-2].tolist(), strict=True))
    return game_info(inventory, dict(zip(c.ACHIEVEMENTS, slot[-1].tolist(), strict=True)), goal)


class _Infos(LazyInfos):
    fields: ClassVar = {"task_reward": "reward", "task_return": "total", "potential": "potential"}

    def __init__(self, slots: np.ndarray, goal: str | None, started: float) -> None:
        super().__init__(slots)
        self._goal, self._started = goal, started

    def _build(self, index: int, slot: tuple[Any, ...]) -> dict[str, Any]:
        reward, total, shaping, potential, subgoal, length, terminated, truncated, *_ = slot
        info = {**_game_info(slot, self._goal), "TimeLimit.truncated": truncated}
        outcome = Outcome(info["is_success"], FROM_FLAG)
        info["llmguide"] = step_signals(
            reward, total, reward + shaping, outcome, shaping, potential, _phrase(subgoal)
        )
        if not (terminated or truncated):
            return info
        episode = {"r": total, "l": length, "t": round(time.time() - self._started, 6)}
        return InfoLoggingTaskReturn(info, episode=episode, terminal_observation=self.finals[index])


@kernel
def _step_all(
    settings: np.ndarray,
    scenes: np.ndarray,
    progress: np.ndarray,
    slots: np.ndarray,
    agendas: np.ndarray,
    obs: np.ndarray,
    games: np.ndarray,
    envs: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
) -> bool:
    """False, with no step taken, if any action is out of range."""
    if actions.min() < 0 or actions.max() >= len(c.ACTIONS):
        return False
    task = settings[0]
    for env in envs:
        scene, slot = scenes[env], slots[env]
        reward = step(scene, games[env], actions[env])
        reached = task["goal"] >= 0 and scene["achievements"][task["goal"]] > 0
        slot["reward"] = reward if task["goal"] < 0 else reached * 1.0
        slot["total"] += slot["reward"]
        slot["length"] += 1
        slot["terminated"] = reached or scene["inventory"][c.HEALTH] == 0
        slot["truncated"] = not slot["terminated"] and slot["length"] >= task["length"]
        credited = slot["potential"]
        _observe(settings, scenes, progress, slots, agendas, obs, env)
        slot["shaping"] = shaping_reward(task["gamma"], credited, slot["potential"])
        rewards[env] = slot["reward"] + slot["shaping"]
        dones[env] = slot["terminated"] or slot["truncated"]
    return True


@kernel
def _observe(
    settings: np.ndarray,
    scenes: np.ndarray,
    progress: np.ndarray,
    slots: np.ndarray,
    agendas: np.ndarray,
    obs: np.ndarray,
    env: int,
) -> None:
    task, scene, slot = settings[0], scenes[env], slots[env]
    slot["inventory"][:], slot["achievements"][:] = scene["inventory"], scene["achievements"]
    symbols = task["symbols"]
    if symbols:
        write_symbols(scenes, env, obs[env])
    obs[env, symbols:], slot["potential"], slot["subgoal"] = 0, 0.0, -1
    if task["planned"] and not slot["terminated"]:
        slot["potential"] = measure(scenes, progress, env, agendas, task["reads"]) * task["pays"]
        slot["subgoal"] = progress[env]["subgoal"]
        if obs.shape[1] > symbols:
            write_signal(progress, env, obs[env, symbols:])
