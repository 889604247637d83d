"""Crafter as a gymnasium env."""

from __future__ import annotations

import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions.crafter import scene as c
from llmguide.arguments import one_of, whole
from llmguide.core import GoalTest, Observation
from llmguide.envs.crafter.pixels import paint
from llmguide.envs.crafter.stock import StockGame
from llmguide.envs.crafter.symbols import SYMBOLS, write_symbols
from llmguide.envs.crafter.worlds import world_seed
from llmguide.step_values import checked_action

PIXELS, RENDERED = 64, 504


class CrafterEnv(gym.Env):
    """`reset(seed=s)` makes the first world of `crafter.Env(seed=s)`, and later resets its next.

    Args:
        observation: "pixels" or "symbolic".
        goal: An achievement, which pays 1 and ends the episode. None is the open game.
        length: The steps after which an episode is truncated.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        observation: str = "pixels",
        goal: str | None = None,
        length: int = 10_000,
        render_mode: str | None = None,
    ) -> None:
        self.symbolic = one_of("observation", observation, ("pixels", "symbolic")) == "symbolic"
        self.length = whole("length", length, 1, 10**9)
        self.render_mode = render_mode and one_of("render mode", render_mode, ["rgb_array"])
        self.action_space = spaces.Discrete(len(c.ACTIONS))
        self.observation_space = (
            spaces.Box(0, 1, (SYMBOLS,), np.float32)
            if self.symbolic
            else spaces.Box(0, 255, (PIXELS, PIXELS, 3), np.uint8)
        )
        self.goal: str | None = None
        if goal is not None:
            self.choose_goal(goal)
        self.game, self.scenes = StockGame(), np.zeros(1, c.SCENE)
        self._seed, self._episode, self._over = 0, 0, True

    @property
    def world(self) -> int:
        """The seed of the world in play."""
        return world_seed(self._seed, self._episode)

    def choose_goal(self, goal: str) -> None:
        self.goal = one_of("goal", re.sub(r"[\s-]+", "_", str(goal).strip()), c.ACHIEVEMENTS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._episode:
            self._seed = int(self.np_random.integers(2**63)) if seed is None else seed
            self._episode = 0
        self._episode, self._over = self._episode + 1, False
        self.game.start(self._seed, self._episode)
        return self._observe()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = checked_action(action, len(c.ACTIONS))
        if self._over:
            raise gym.error.ResetNeeded("No episode is going on. Call reset() first.")
        _, reward, terminated, _ = self.game.step(action)
        obs, info = self._observe()
        if self.goal is not None:
            reward, terminated = info["is_success"], terminated or info["is_success"]
        truncated = not terminated and self.game._step >= self.length
        self._over = terminated or truncated
        return obs, float(reward), bool(terminated), truncated, info

    def render(self) -> Any:
        return self.picture(RENDERED) if self.render_mode else None

    def picture(self, size: int) -> np.ndarray:
        canvases = np.zeros((1, 3, size, size), np.uint8)
        noise_seed = (self._seed, self._episode, self.game._step)
        paint(self.scenes, np.arange(1), canvases, lambda _: noise_seed)
        return np.stack([*canvases[0]], -1)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        c.read_scene(self.game, self.scenes)
        player = self.game._player
        info = game_info(player.inventory.copy(), player.achievements.copy(), self.goal)
        if not self.symbolic:
            return self.picture(PIXELS), info
        write_symbols(self.scenes, 0, obs := np.empty(SYMBOLS, np.float32))
        return obs, info


class AchievementGoal(GoalTest):
    """For where a wrapper drops the env's `is_success`."""

    source = "the game's achievements"

    def __init__(self, env: CrafterEnv) -> None:
        self._env = env

    def reached(self, obs: Observation, terminated: bool) -> bool:
        return game_info({}, self._env.game._player.achievements, self._env.goal)["is_success"]


def game_info(
    inventory: dict[str, int], achievements: dict[str, int], goal: str | None
) -> dict[str, Any]:
    """In the open game, a success is an episode with every achievement."""
    success = all(achievements.values()) if goal is None else achievements[goal] > 0
    return {"inventory": inventory, "achievements": achievements, "is_success": success}
