"""Measures PPO on Crafter's pixels: ours, and SB3's on the package's own game, on one thread.

All times are the process's CPU time, and all rows of the stored result come from one run.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import crafter
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

import llmguide
from benchmarks.common import RESULTS, Results, print_table
from llmguide.envs.crafter.vector import CrafterVecEnv

SIZES: dict[str, tuple[int, dict[str, Any]]] = {
    "train's defaults": (16, {"n_steps": 16, "batch_size": 128, "n_epochs": 4}),
    "the study's": (64, {"n_steps": 16, "batch_size": 128, "n_epochs": 2}),
}
"""The number of envs, and the settings that decide how much work a step is."""
SLOW_STEPS, FAST_STEPS = 4096, 32_768

Row = dict[str, Any]


class RealGame(gym.Env):
    """`crafter.Env` as it comes, behind gymnasium's interface."""

    observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(17)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Row]:
        if seed is not None:
            self._game = crafter.Env(seed=seed)
        return self._game.reset(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Row]:
        obs, reward, done, _ = self._game.step(action)
        return obs, reward, done, False, {}


@contextmanager
def timing(owner: type, method: str, spent: Counter[str], part: str) -> Iterator[None]:
    inner = getattr(owner, method)

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        try:
            return inner(*arguments)
        finally:
            spent[part] += time.process_time() - start  # type: ignore[assignment]

    with mock.patch.object(owner, method, timed):
        yield


def profile(learn: Callable[[], object], steps: int, env: tuple[type, str], learner: type) -> Row:
    """The steps a second, and the microseconds that each part takes of a step."""
    spent: Counter[str] = Counter()
    with timing(*env, spent, "env"), timing(learner, "train", spent, "updates"):
        start = time.process_time()
        learn()
        total = time.process_time() - start
    parts = {**spent, "rest": total - spent.total()}
    return {"rate": round(steps / total), **{k: round(1e6 * v / steps) for k, v in parts.items()}}


def stock(n_envs: int, settings: Row) -> Row:
    """Its first worlds are made before the clock starts."""
    model = PPO("CnnPolicy", DummyVecEnv([RealGame] * n_envs), seed=0, device="cpu", **settings)
    model._setup_learn(0)

    def learn() -> None:
        model.learn(SLOW_STEPS, reset_num_timesteps=False)

    return profile(learn, SLOW_STEPS, (DummyVecEnv, "step_wait"), PPO)


def ours(n_envs: int, settings: Row, steps: int = FAST_STEPS) -> Row:
    """A whole call of `train`, with shaping and imitation, after one that loads the kernels."""
    options: Row = {"planner": "search", "imitation": 1, "device": "cpu", "n_envs": n_envs}

    def learn(steps: int = steps) -> None:
        llmguide.train("llmguide/Crafter-v0", "ppo", steps, settings=settings, **options)

    learn(1)
    return profile(learn, steps, (CrafterVecEnv, "step_arrays"), llmguide.PPO)


def ours_with_stock_cnn(n_envs: int, settings: Row) -> Row:
    network = {"policy_kwargs": {"features_extractor_class": NatureCNN}}
    return ours(n_envs, settings | network, SLOW_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "crafter-pixels.jsonl")
    path = parser.parse_args().out
    torch.set_num_threads(1)
    rows = [
        {"sizes": name, "what": work.__name__, **work(*sizes)}
        for name, sizes in SIZES.items()
        for work in (stock, ours_with_stock_cnn, ours)
    ]
    path.unlink(missing_ok=True)
    results = Results(path)
    for row in rows:
        results.add(row)
    base = {row["sizes"]: row["rate"] for row in results.find(what="stock")}
    print_table(
        ["Sizes", "Learner", "Steps a second", "Times stock", "Env, µs", "Updates, µs", "Rest, µs"],
        (
            [
                *(row[key] for key in ("sizes", "what", "rate")),
                f"{row['rate'] / base[row['sizes']]:.1f}",
                *(row[part] for part in ("env", "updates", "rest")),
            ]
            for row in rows
        ),
    )


if __name__ == "__main__":
    main()
