"""Recurrent PPO's steps a second on BossLevel, against sb3-contrib's on minigrid.

Both are timed by CPU time on one thread. llmguide's clock covers making and planning the levels.
"""

from __future__ import annotations

import os
import time

import llmguide
from benchmarks.common import RESULTS, Results, print_table
from benchmarks.speed import Figures, measure
from llmguide.training.recipes import GRID_MEMORY, GRID_MEMORY_ENVS, GRID_MEMORY_ROLLOUT, MEMORY

LEVEL = "BabyAI-BossLevel-v0"


def ours(imitation: float) -> Figures:
    llmguide.train(LEVEL, "recurrent_ppo", 1, planner="search", imitation=1, held_out=0)
    start = time.process_time()
    run = llmguide.train(LEVEL, "recurrent_ppo", 300_000, planner="search", imitation=imitation)
    return {"rate": run.model.num_timesteps / (time.process_time() - start)}


def stock(alike: bool) -> Figures:
    """With `alike`, it has llmguide's rollouts and updates, and a memory of the same size."""
    from sb3_contrib import RecurrentPPO

    sizes = {"n_steps": GRID_MEMORY_ROLLOUT // GRID_MEMORY_ENVS, **GRID_MEMORY, **MEMORY}
    n_envs = GRID_MEMORY_ENVS if alike else 16
    venv = llmguide.make_vec(LEVEL, n_envs, planner=None, compiled=False, held_out=0)
    model = RecurrentPPO("MlpLstmPolicy", venv, seed=0, device="cpu", **(sizes if alike else {}))
    model._setup_learn(0)
    start = time.process_time()
    model.learn(16_384 if alike else 2048, reset_num_timesteps=False)
    return {"rate": model.num_timesteps / (time.process_time() - start)}


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    results = Results(RESULTS / "memory_speed.jsonl")
    rates = {
        "sb3-contrib, at its defaults": measure(results, stock, False),
        "sb3-contrib, with llmguide's sizes": measure(results, stock, True),
        "llmguide, with shaping": measure(results, ours, 0),
        "llmguide, with shaping and imitation": measure(results, ours, 1),
    }
    print_table(["Learner", "Steps a second"], [(k, f"{v['rate']:,.0f}") for k, v in rates.items()])


if __name__ == "__main__":
    main()
