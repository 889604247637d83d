"""Tries settings of recurrent PPO, with shaping and without, on a seed of their own."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import llmguide
from benchmarks.babyai_levels import source_of
from benchmarks.common import RESULTS, Results, print_table

SEED = 100
_LONG = {"gae_lambda": 0.95, "ent_coef": 0.01, "start_discount": 0.99}
_RAW = {"gae_lambda": 0.8, "ent_coef": 1e-4, "start_discount": 0.9, "normalize_advantage": False}
TRIALS: dict[str, tuple[str, int, list[dict[str, Any]]]] = {
    "shaping": (
        "GoToImpUnlock",
        400_000,
        [
            {},
            {"n_envs": 16},
            {"n_epochs": 4},
            {"gae_lambda": 0.4},
            {"gae_lambda": 0.9},
            {"batch_size": 128},
            {"policy_kwargs": {"notes": False}},
            {"imitation": 0.3},
            {"imitation": 1},
            {"imitation": 3},
        ],
    ),
    "unguided": (
        "GoTo",
        400_000,
        [
            {},
            _LONG,
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9},
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9, "n_envs": 16},
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9, "learning_rate": 2e-3},
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9, "n_epochs": 4},
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9, "ent_coef": 0.03},
            _LONG | {"gae_lambda": 0.8, "start_discount": 0.9, "ent_coef": 0.003},
            _LONG | {"gae_lambda": 0.5, "start_discount": 0.9},
            _LONG | {"start_discount": 0.9, "gamma": 0.95, "gae_lambda": 0.8},
            _RAW,
            _RAW | {"ent_coef": 1e-3},
            _RAW | {"gae_lambda": 0.95},
            _RAW | {"start_discount": 0.99},
            _RAW | {"n_epochs": 4},
        ],
    ),
}


def trial(arm: str, changes: dict[str, Any]) -> dict[str, float]:
    """The successes of the whole run measure how soon and how well it learns."""
    level, steps, _ = TRIALS[arm]
    settings, options = dict(changes), dict[str, Any](held_out=0, levels=2500, seed=SEED)
    options |= {
        k: settings.pop(k)
        for k in ("start_discount", "gamma", "imitation", "n_envs")
        if k in settings
    }
    options["planner"] = None if arm == "unguided" else "search"
    log = llmguide.train(
        source_of(level), "recurrent_ppo", steps, settings=settings, **options
    ).episodes
    won = np.array(log.successes, bool)
    return {
        "successes": int(won.sum()),
        "last": round(won[np.array(log.steps) > 0.8 * steps].mean(), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="+", choices=TRIALS, default=[*TRIALS])
    results, rows = Results(RESULTS / "tuning-babyai.jsonl"), []
    for arm in parser.parse_args().arms:
        for changes in TRIALS[arm][2]:
            if not results.find(arm=arm, changes=changes):
                results.add({"arm": arm, "changes": changes, **trial(arm, changes)})
            (row,) = results.find(arm=arm, changes=changes)
            rows.append([arm, changes or "the defaults", row["successes"], f"{row['last']:.0%}"])
    print_table(["Arm", "Settings", "Successes", "Success in the last fifth"], rows)


if __name__ == "__main__":
    main()
