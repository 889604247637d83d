"""Steps a second and peak memory, against minigrid, stock SB3 and EnvPool (pip install envpool).

Each measurement runs on one thread in a process of its own, with kernels compiled beforehand.
llmguide's clock covers building the env and making every level of its pool. The other sides' clock
starts after their first reset, since their runs are too short to spread that over. Training
is timed by CPU time, and all else by the wall clock.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import llmguide
from benchmarks.common import FIXED, RESULTS, Results, print_table

LEVELS = ("MiniGrid-DoorKey-8x8-v0", "BabyAI-GoToLocal-v0", "BabyAI-BossLevel-v0")
BATCHES = (16, 256, 4096)
COMPILED_STEPS, TRAINING_STEPS, ENVPOOL_STEPS, PLAIN_STEPS = 4_000_000, 500_000, 400_000, 16_384
Figures = dict[str, float]


def drive(step: Callable[[np.ndarray], object], n_envs: int, steps: int) -> int:
    rng, rounds = np.random.default_rng(0), -(-steps // n_envs)
    for first in range(0, rounds, 256):
        for actions in rng.integers(0, 7, (min(256, rounds - first), n_envs)):
            step(actions)
    return rounds * n_envs


def compiled(name: str, n_envs: int, planner: str | None) -> Figures:
    llmguide.make_vec(name, 1, planner=planner, seed=1).reset()
    start = time.perf_counter()
    venv: Any = llmguide.make_vec(name, n_envs, planner=planner, seed=0)
    venv.reset()
    steps = drive(venv.step_arrays, n_envs, COMPILED_STEPS)
    seconds = time.perf_counter() - start
    return {"rate": steps / seconds, "pool_aside": steps / (seconds - venv._pool.seconds)}


def plain(name: str, n_envs: int, planner: str | None) -> Figures:
    """Bare minigrid in a loop, under `wrap` if there is a planner."""
    from llmguide.envs.sources import create

    envs = [
        llmguide.wrap(create(name), planner) if planner else create(name) for _ in range(n_envs)
    ]

    def step(actions: np.ndarray) -> None:
        for env, action in zip(envs, actions.tolist(), strict=True):
            if any(env.step(action)[2:4]):
                env.reset()

    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    start = time.perf_counter()
    return {"rate": drive(step, n_envs, PLAIN_STEPS) / (time.perf_counter() - start)}


def envpool(name: str, n_envs: int) -> Figures:
    import envpool

    pool = envpool.make_gymnasium(name, num_envs=n_envs, num_threads=1, seed=0)
    pool.reset()
    start = time.perf_counter()
    return {"rate": drive(pool.step, n_envs, ENVPOOL_STEPS) / (time.perf_counter() - start)}


def ppo_settings(n_envs: int) -> dict[str, Any]:
    """For SB3's PPO and ours. With more envs, rollouts are shorter, and make four minibatches."""
    n_steps = {16: 32, 256: 16}.get(n_envs, 4)
    return {**FIXED["ppo"], "n_steps": n_steps, "batch_size": n_steps * n_envs // 4}


def guided(name: str, n_envs: int) -> Figures:
    settings = {**ppo_settings(n_envs), "adapt": False}
    options = {"planner": "search", "n_envs": n_envs, "settings": settings}
    llmguide.train(name, "ppo", 1, planner="search")
    start = time.process_time()
    run = llmguide.train(name, "ppo", TRAINING_STEPS, **options)
    return {"rate": run.model.num_timesteps / (time.process_time() - start)}


def stock(name: str, n_envs: int) -> Figures:
    from stable_baselines3 import PPO

    venv = llmguide.make_vec(name, n_envs, planner=None, compiled=False)
    model = PPO("MlpPolicy", venv, seed=0, device="cpu", **ppo_settings(n_envs))
    model._setup_learn(0)
    start = time.process_time()
    model.learn(PLAIN_STEPS, reset_num_timesteps=False)
    return {"rate": model.num_timesteps / (time.process_time() - start)}


def wrap_cost(name: str) -> Figures:
    """Two envs take the same actions in turns, so that a noisy machine slows both alike."""
    from llmguide.envs.sources import create

    envs = [create(name), llmguide.wrap(create(name), "search")]
    seconds = np.zeros((2, 2))
    for env in envs:
        env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(0, 7, (400, 50)).tolist():
        for side, env in enumerate(envs):
            for action in actions:
                start = time.perf_counter()
                over = any(env.step(action)[2:4])
                stepped = time.perf_counter()
                if over:
                    env.reset()
                seconds[side] += stepped - start, time.perf_counter() - start
    stepping, with_resets = seconds[1] / seconds[0] - 1
    return {"stepping": stepping, "with_resets": with_resets}


def memory_over_a_run(name: str) -> Figures:
    """Peak megabytes after each million steps of guided PPO. The pool fills during the first."""
    run, peaks = llmguide.train(name, "ppo", 1, planner="search"), {}
    for millions in (1, 2, 3):
        run.model.learn(1_000_000, reset_num_timesteps=False)
        peaks[f"after {millions}M"] = peak_megabytes()
    return peaks


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _with_memory(work: Callable[..., Figures], *arguments: object) -> Figures:
    return {**work(*arguments), "megabytes": peak_megabytes()}


def measure(results: Results, work: Callable[..., Figures], *arguments: object) -> Figures:
    key = {"what": work.__name__, "arguments": list(arguments)}
    if not results.find(**key):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(_with_memory, work, *arguments).result()
        results.add({**key, **{name: round(value, 3) for name, value in figures.items()}})
    return results.find(**key)[0]


def cell(figures: Figures) -> str:
    aside = f" [{figures['pool_aside'] / 1000:,.0f}]" if "pool_aside" in figures else ""
    rate = figures["rate"] / 1000
    return f"{rate:,.{1 if rate < 100 else 0}f}{aside} ({figures['megabytes']:,.0f} MB)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "speed.jsonl")
    arguments = parser.parse_args()
    if not find_spec("envpool"):
        parser.error("EnvPool is one of the sides. Run: pip install envpool")
    os.environ["OMP_NUM_THREADS"] = "1"
    results = Results(arguments.results)
    tables: dict[str, dict[str, tuple[Any, ...]]] = {
        "Env only": {
            "llmguide": (compiled, None),
            "minigrid": (plain, None),
            "EnvPool": (envpool,),
        },
        "Shaped": {"llmguide": (compiled, "search"), "`wrap` on minigrid": (plain, "search")},
        "PPO": {"llmguide, guided": (guided,), "Stock SB3 on minigrid, unguided": (stock,)},
    }
    for title, sides in tables.items():
        rows = [
            [name.split("-", 1)[1][:-3], n]
            + [cell(measure(results, work, name, n, *rest)) for work, *rest in sides.values()]
            for name in LEVELS
            for n in BATCHES
        ]
        print(f"{title}: thousands of steps a second [with the pool's making left out]\n")
        print_table(["Level", "Envs", *sides], rows)
    for name in LEVELS:
        cost = measure(results, wrap_cost, name)
        print(
            f"wrap on {name}: {cost['stepping']:+.1%}, and {cost['with_resets']:+.1%} with resets"
        )
    print(measure(results, memory_over_a_run, LEVELS[0]))


if __name__ == "__main__":
    main()
