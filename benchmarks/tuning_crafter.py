"""Finds the settings of the Crafter studies, on a seed that no study reports.

The unguided and the guided learner each get the same candidates. The open game is judged by its
score, and a goal by the share of training episodes that reach it.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

import llmguide
from benchmarks.common import FIXED, RESULTS, Results
from benchmarks.tuning import SEEDS
from llmguide.training.on_policy import OnPolicyOptions

ENV = "llmguide/CrafterSymbolic-v0"
_NAMES = ("learning_rate", "gae_lambda", "ent_coef", "start_discount", "gamma")
CANDIDATES = [
    dict(zip(_NAMES, values, strict=True))
    for values in (
        (1e-3, 0.7, 0.05, 0.5, 0.99),
        (3e-4, 0.95, 0.01, 0.99, 0.99),
        (1e-3, 0.9, 0.02, 0.9, 0.99),
        (3e-4, 0.65, 0.01, 0.95, 0.95),
        (1e-3, 0.7, 0.01, 0.5, 0.95),
        (5e-4, 0.4, 0.02, 0.5, 0.95),
        (5e-4, 0.4, 0.007, 0.5, 0.95),
        (1e-3, 0.4, 0.01, 0.3, 0.9),
        (2e-3, 0.7, 0.03, 0.5, 0.95),
    )
]
ARMS: dict[str, dict[str, Any]] = {"unguided": {"planner": None}, "guided": {"subgoal_obs": True}}
# Within these steps, no unguided learner finds a stone pickaxe to be judged by.
TRIALS = (
    ("unguided", None, 300_000),
    ("guided", None, 300_000),
    ("unguided", "make_wood_pickaxe", 200_000),
    ("guided", "make_stone_pickaxe", 200_000),
)


def measure(algo: str, arm: str, goal: str | None, steps: int, candidate: dict[str, Any]) -> float:
    own = {
        key: value
        for key, value in candidate.items()
        if key in ("gamma", *OnPolicyOptions.model_fields)
    }
    fixed = FIXED[algo] | {"adapt": False}
    own["settings"] = fixed | {key: value for key, value in candidate.items() if key not in own}
    run = llmguide.train(
        ENV, algo, steps, seed=SEEDS[0], goal=goal, rise_steps=steps, **own, **ARMS[arm]
    )
    return float(np.mean(run.episodes.successes)) if goal else run.episodes.score()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="+", choices=("ppo", "a2c"))
    parser.add_argument("--results", type=Path, default=RESULTS / "tuning-crafter.jsonl")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    torch.set_num_threads(1)
    for algo in arguments.algos:
        for arm, goal, steps in TRIALS:
            key = {"algo": algo, "arm": arm, "goal": goal}
            for each in CANDIDATES:
                if not results.find(**key, settings=each):
                    value = round(measure(algo, arm, goal, steps, each), 4)
                    results.add({**key, "settings": each, "value": value})
            print(json.dumps(max(results.find(**key), key=lambda row: row["value"])), flush=True)


if __name__ == "__main__":
    main()
