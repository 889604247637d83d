"""The share of a run's time that goes into its checkpoints, at their default pace."""

from __future__ import annotations

import tempfile
from pathlib import Path

import llmguide
from benchmarks.common import print_table

DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
RUNS = (
    (DOOR_KEY, "ppo", 2_000_000),
    ("llmguide/CrafterSymbolic-v0", "ppo", 1_000_000),
    ("Taxi-v4", "ppo", 600_000),
    ("Taxi-v4", "q", 1_000_000),
    (DOOR_KEY, "dqn", 100_000),
)


def main() -> None:
    rows = []
    for env, algo, steps in RUNS:
        study = {"envs": env, "algos": algo, "steps": steps, "seeds": 1, "evaluations": 1}
        study["arms"] = {"guided": {"planner": "search"}}
        with tempfile.TemporaryDirectory() as folder:
            (group,) = llmguide.study(study, Path(folder), workers=1).groups.values()
        spent, seconds = (group.runs[0][key] for key in ("checkpoint_seconds", "seconds"))
        rows.append([env, algo, f"{steps:,}", f"{seconds:.0f}", f"{spent / seconds:.1%}"])
    print_table(["Env", "Learner", "Steps", "Seconds", "In checkpoints"], rows)


if __name__ == "__main__":
    main()
