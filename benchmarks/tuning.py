"""Finds the baselines' settings for the study files, on seeds that no study reports.

Every candidate runs on one seed, and the best three on three more. The measure is the area under
the evaluation curve. Finished runs are kept, so the script resumes.
"""

from __future__ import annotations

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import FIXED, RESULTS, Results
from benchmarks.trials import trial
from llmguide.studies import stats

SEEDS, CANDIDATES, FINALISTS, EVALUATIONS = range(100, 104), 25, 3, 8
SPACE: dict[str, list[Any]] = {
    "learning_rate": [3e-4, 1e-3, 2e-3],
    "gae_lambda": [0.7, 0.9, 0.95, 0.98],
    "ent_coef": [0.001, 0.01, 0.05],
    "normalize_advantage": [True, False],
    "start_discount": [0.5, 0.9, 0.99],
}
ROLLOUTS: dict[str, list[dict[str, int]]] = {
    "ppo": [
        {"n_steps": steps, "batch_size": batch, "n_epochs": epochs}
        for steps, batch in ((16, 64), (32, 128), (128, 256))
        for epochs in (4, 8)
    ],
    "a2c": [{"n_steps": steps} for steps in (5, 8, 16, 32)],
}
_MEDIC = {"learning_rate": 1e-3, "gae_lambda": 0.95, "ent_coef": 0.01, "start_discount": 0.99}
PUBLISHED: dict[str, dict[str, Any]] = {
    "ppo": {**_MEDIC, "n_steps": 128, "batch_size": 256, "n_epochs": 4},
    "a2c": {**_MEDIC, "n_steps": 8},
}
ARMS = {"unshaped": {"planner": "none"}, "medic": {"shaping": "medic"}}

Settings = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """The study's `budget`, and how much of it the unshaped and the planned candidates run."""

    envs: tuple[str, ...]
    budget: int
    unshaped: int
    planned: int
    algos: tuple[str, ...] = ("ppo",)
    metric: str = "success"
    controls: bool = False


TARGETS = {
    "medic-levels": Target(
        ("MiniGrid-DoorKey-6x6-v0", "MiniGrid-LavaGapS5-v0"),
        *(100_000, 32_000, 16_000, ("ppo", "a2c"), "return"),
    ),
    "gotolocal": Target(("BabyAI-GoToLocal-v0",), 200_000, 40_000, 24_000),
    "pickuploc": Target(("BabyAI-PickupLoc-v0",), 300_000, 100_000, 64_000),
    "doorkey": Target(("MiniGrid-DoorKey-8x8-v0",), 300_000, 200_000, 48_000, controls=True),
    "putnextlocal": Target(("BabyAI-PutNextLocal-v0",), 1_000_000, 300_000, 200_000),
    "unlockpickup": Target(("BabyAI-UnlockPickup-v0",), 1_000_000, 300_000, 120_000, controls=True),
}


def candidates(algo: str) -> list[Settings]:
    """Our fixed settings, MEDIC's published ones with and without normalising, and random ones."""
    rng = random.Random(algo)
    known = [{**FIXED[algo], "start_discount": 0.5}]
    known += [{**PUBLISHED[algo], "normalize_advantage": each} for each in (False, True)]
    return known + [
        {**{name: rng.choice(values) for name, values in SPACE.items()}, **rollout}
        for rollout in rng.choices(ROLLOUTS[algo], k=CANDIDATES - len(known))
    ]


def best(results: Results, target: Target, algo: str, arms: list[Settings]) -> Settings:
    def area(arm: Settings, env: str, seed: int) -> float:
        key = {"env": env, "algo": algo, "arm": arm, "seed": seed}
        if not results.find(**key):
            stop = target.unshaped if arm.get("planner") == "none" else target.planned
            marks = [stop * (each + 1) // EVALUATIONS for each in range(EVALUATIONS)]
            curve = trial(env, algo, arm, seed, target.budget, marks)
            results.add(
                {**key, "area": round(stats.area(curve["step"], curve[target.metric], stop), 4)}
            )
        return results.find(**key)[0]["area"]

    def total(arm: Settings, seeds: range) -> float:
        return sum(area(arm, env, seed) for env in target.envs for seed in seeds)

    finalists = sorted(arms, key=lambda arm: -total(arm, SEEDS[:1]))[:FINALISTS]
    return max(finalists, key=lambda arm: total(arm, SEEDS))


def tune(results: Results, target: Target, algo: str) -> dict[str, Settings]:
    found = {
        name: best(results, target, algo, [{**arm, **each} for each in candidates(algo)])
        for name, arm in ARMS.items()
    }
    if target.controls:
        scales = (0.0003, 0.001, 0.003, 0.01, 0.03)
        counting = [{**found["unshaped"], "count_bonus": scale} for scale in scales]
        shared = {"shaping": "none", "ent_coef": 0.01, "normalize_advantage": False}
        imitating = [
            {**shared, "start_discount": 0.99, "imitation": weight, "n_epochs": epochs}
            for weight in (1, 10, 100)
            for epochs in (1, 4)
        ]
        found["count bonus"] = best(results, target, algo, counting)
        found["imitation"] = best(results, target, algo, imitating)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=TARGETS)
    parser.add_argument("--results", type=Path, default=RESULTS / "tuning.jsonl")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    torch.set_num_threads(1)
    for name in arguments.studies:
        for algo in TARGETS[name].algos:
            for arm, settings in tune(results, TARGETS[name], algo).items():
                print(name, algo, arm, json.dumps(settings), flush=True)


if __name__ == "__main__":
    main()
