"""The time that an exported policy takes for one `act`, with its encoding, on one core.

python -m benchmarks.exported
"""

from __future__ import annotations

import runpy
import tempfile
import time
from pathlib import Path

import numpy as np

import llmguide
from benchmarks.common import print_table
from llmguide.envs.sources import create
from llmguide.hardware import cpu_name

CASES = [
    ("CartPole-v1", "ppo", "MLP"),
    ("Pendulum-v1", "sac", "MLP"),
    ("Taxi-v4", "maskable_ppo", "MLP, with masks"),
    ("MiniGrid-DoorKey-8x8-v0", "ppo", "MLP"),
    ("BabyAI-GoToLocal-v0", "ppo", "MLP"),
    ("llmguide/CrafterSymbolic-v0", "ppo", "MLP"),
    ("llmguide/Crafter-v0", "ppo", "CNN"),
    ("BabyAI-GoTo-v0", "recurrent_ppo", "With memory"),
]
STEPS = 3000


def microseconds(env_id: str, algo: str) -> np.ndarray:
    """Of each step, in play with the env, which has the caches to itself in between."""
    with tempfile.TemporaryDirectory() as folder:
        llmguide.train(env_id, algo, 16, planner=None, n_envs=1).export(folder)
        policy = runpy.run_path(str(Path(folder, "policy.py")))["Policy"](seed=0)
    env, times = create(env_id), []
    obs, info = env.reset(seed=0)
    for _ in range(STEPS):
        mask = [info["action_mask"]] if algo == "maskable_ppo" else []
        start = time.perf_counter()
        action = policy.act(obs, *mask)
        times.append(time.perf_counter() - start)
        obs, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            obs, info = env.reset()
            policy.reset()
    return 1e6 * np.array(times)


def main() -> None:
    rows = []
    for env_id, algo, network in CASES:
        times = microseconds(env_id, algo)
        rows.append([env_id, algo, network, f"{times.mean():,.0f}", f"{np.median(times):,.0f}"])
    print_table(["Env", "Learner", "Network", "Mean, µs", "Median, µs"], rows)
    print(cpu_name())


if __name__ == "__main__":
    main()
