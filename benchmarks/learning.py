"""Steps to threshold with and without shaping, with a search for the best unshaped settings.

The unshaped learner gets a random search on seeds of its own, and its best settings then run on
the same ten seeds as the shaped recipe. Finished runs are kept, so the script resumes.
"""

from __future__ import annotations

import argparse
import random
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch

import llmguide
from benchmarks.common import RESULTS, Results, print_table, short_name
from benchmarks.tuning import ROLLOUTS, SPACE
from llmguide.models import DEFAULT_MODEL

DOORKEY, LAVA = "MiniGrid-DoorKey-8x8-v0", "MiniGrid-LavaCrossingS9N1-v0"
SEEDS, TUNING_SEEDS = range(10), range(100, 104)
CANDIDATES, FINALISTS = 32, 6
STEPS, TUNING_STEPS = 300_000, 200_000
CONTROLS: dict[str, dict[str, Any]] = {
    "`search` plans": {"planner": "search"},
    "Constant discount": {"planner": "search", "start_discount": 0.99},
    "Sub-goals done": {"planner": "search", "shaping": "subgoals"},
}


def measure(
    results: Results, env: str, algo: str, options: dict[str, Any], seed: int, steps: int
) -> dict[str, Any]:
    key = {"env": env, "algo": algo, "options": options, "seed": seed, "steps": steps}
    if not results.find(**key):
        settings = dict(options)
        own = {
            k: settings.pop(k) for k in ("planner", "start_discount", "shaping") if k in settings
        }
        run = llmguide.train(env, algo, steps, seed=seed, slip=0.1, settings=settings, **own)
        log, cost = run.episodes, run.planning and run.planning.cost
        curve = np.interp(np.linspace(0, steps, 200), log.steps, log.curve())
        figures = {
            "reached": log.steps_to(0.9, "success" if env == LAVA else "return"),
            "area": round(float(curve.mean()), 4),
            "final": round(float(curve[-1]), 3),
            "episodes": len(log),
            "requests": cost.calls + cost.reused if cost else 0,
        }
        results.add({**key, **figures})
    return results.find(**key)[0]


def best_unshaped(results: Results, algo: str) -> dict[str, Any]:
    """Every candidate runs on one seed, and the best few on four. The measure is curve area."""
    rng = random.Random(algo)
    candidates = [
        {"planner": None, **{k: rng.choice(v) for k, v in SPACE.items()}, **rollout}
        for rollout in rng.choices(ROLLOUTS[algo], k=CANDIDATES)
    ]

    def area(options: dict[str, Any], seeds: range) -> float:
        return sum(measure(results, DOORKEY, algo, options, s, TUNING_STEPS)["area"] for s in seeds)

    finalists = sorted(candidates, key=lambda each: area(each, TUNING_SEEDS[:1]))[-FINALISTS:]
    return max(finalists, key=lambda each: area(each, TUNING_SEEDS))


def row(
    results: Results, env: str, algo: str, arm: str, options: dict[str, Any], seeds: range
) -> list[object]:
    runs = [measure(results, env, algo, options, seed, STEPS) for seed in seeds]
    reached = sorted(run["reached"] or np.inf for run in runs)
    middle, least, most = (
        f"{steps / 1000:.0f}" if steps < np.inf else f">{STEPS // 1000}"
        for steps in (statistics.median(reached), reached[0], reached[-1])
    )
    solved = f"{sum(steps < np.inf for steps in reached)}/{len(runs)}"
    final = f"{statistics.mean(run['final'] for run in runs):.2f}"
    return [short_name(env), algo.upper(), arm, solved, middle, f"{least}–{most}", final]


def evaluated(results: Results, env: str, algo: str, steps: int) -> list[object]:
    """Training windows favour short episodes. Whole evaluation episodes in minigrid do not."""
    scores = []
    for seed in SEEDS:
        key = {"env": env, "algo": algo, "evaluated_after": steps, "seed": seed}
        if not results.find(**key):
            results.add(
                {**key, **llmguide.train(env, algo, steps, seed=seed, slip=0.1).evaluate(50)}
            )
        scores.append(results.find(**key)[0])
    columns = ([score[metric] for score in scores] for metric in ("return", "success"))
    cells = [f"{statistics.mean(values):.2f} ({min(values):.2f})" for values in columns]
    return [short_name(env), algo.upper(), f"{steps:,}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "learning.jsonl")
    results = Results(parser.parse_args().results)
    torch.set_num_threads(1)
    rows = []
    for algo in ROLLOUTS:
        tuned = best_unshaped(results, algo)
        print(f"The best unshaped {algo.upper()}: {tuned}\n", flush=True)
        arms = {
            "Guided": {"planner": DEFAULT_MODEL},
            "Unshaped, same settings": {"planner": None},
            "Unshaped, tuned": tuned,
        }
        rows += [row(results, DOORKEY, algo, arm, given, SEEDS) for arm, given in arms.items()]
        del arms["Unshaped, tuned"]
        rows += [row(results, LAVA, algo, arm, given, SEEDS) for arm, given in arms.items()]
    rows += [row(results, DOORKEY, "ppo", arm, given, SEEDS[:3]) for arm, given in CONTROLS.items()]
    rows.sort(key=lambda each: str(each[0]))
    print_table(["Level", "Learner", "Arm", "Solved", "Median", "Range", "Final return"], rows)
    checks = [evaluated(results, env, algo, 40_000) for env in (DOORKEY, LAVA) for algo in ROLLOUTS]
    print_table(
        ["Level", "Learner", "Steps", "Return (worst seed)", "Success (worst seed)"], checks
    )
    guided = results.find(options={"planner": DEFAULT_MODEL})
    requests, episodes = (sum(run[k] for run in guided) for k in ("requests", "episodes"))
    print(f"The guided runs made {requests:,} model requests in {episodes:,} episodes.")


if __name__ == "__main__":
    main()
