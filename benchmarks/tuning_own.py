"""Finds the unshaped settings for the studies of other envs than grids, on seeds of their own.

Every candidate runs on one seed, and the best two on a second. The measure is the area under the
curve of evaluation return. Only the unshaped arms are tuned: the guided ones keep the defaults.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import RESULTS, STUDIES, Results
from benchmarks.trials import trial
from benchmarks.tuning import SEEDS, candidates
from llmguide.inputs import look_in
from llmguide.studies import stats

EVALUATIONS, EPISODES = 4, 5


def tabular(optimistic: float) -> list[dict[str, Any]]:
    """The exploration schedule is the same in every arm, so it is not tuned."""
    return [
        {"learning_rate": rate, "initial_q": share * optimistic}
        for rate in (0.1, 0.5)
        for share in (0, 0.3, 1)
    ]


TARGETS: dict[str, tuple[str, int, list[dict[str, Any]]]] = {
    "Taxi-v4": ("q", 30_000, tabular(20)),
    "FrozenLake8x8-v1": ("q", 50_000, tabular(1)),
    "own_tasks:vault": ("q", 20_000, tabular(1)),
    "own_tasks:hanoi": ("q", 20_000, tabular(1)),
    **{
        f"llmguide/{world}-v0": ("q", 80_000, tabular(1))
        for world in ("Household", "Mario", "Minecraft")
    },
    "MountainCar-v0": ("ppo", 120_000, candidates("ppo")[:8]),
    "MountainCarContinuous-v0": ("ppo", 16_000, candidates("ppo")[:3]),
}


def best(results: Results, env: str) -> dict[str, Any]:
    algo, steps, arms = TARGETS[env]

    def area(arm: dict[str, Any], seed: int) -> float:
        key = {"env": env, "algo": algo, "arm": arm, "seed": seed}
        if not results.find(**key):
            marks = range(steps // EVALUATIONS, steps + 1, steps // EVALUATIONS)
            curve = trial(env, algo, {"planner": "none", **arm}, seed, steps, marks, EPISODES)
            results.add(
                {**key, "area": round(stats.area(curve["step"], curve["return"], steps), 4)}
            )
        return results.find(**key)[0]["area"]

    finalists = sorted(arms, key=lambda arm: -area(arm, SEEDS[0]))[:2]
    return max(finalists, key=lambda arm: area(arm, SEEDS[0]) + area(arm, SEEDS[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "tuning-own.jsonl")
    results = Results(parser.parse_args().results)
    torch.set_num_threads(1)
    look_in(STUDIES)
    for env in TARGETS:
        print(env, json.dumps(best(results, env)), flush=True)


if __name__ == "__main__":
    main()
