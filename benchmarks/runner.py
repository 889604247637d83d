"""The share of a study of 1,000 tiny runs that is spent outside them, and its report's time."""

from __future__ import annotations

import tempfile
import time

import llmguide

WORKERS = 2
STUDY = {
    "envs": ["BabyAI-GoToObjS4-v0"],
    "seeds": 500,
    "steps": 512,
    "evaluations": 1,
    "eval_episodes": 10,
    "arms": {"unguided": {"planner": "none"}, "guided": {"planner": "search"}},
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        summary = llmguide.study(STUDY, folder, workers=WORKERS)
        whole = time.perf_counter() - start
        llmguide.report(folder)
        report = time.perf_counter() - start - whole
    runs = [run for group in summary.groups.values() for run in group.runs.values()]
    inside = sum(run["seconds"] for run in runs) / WORKERS
    print(f"{len(runs):,} runs took {whole - report:.0f} s, and then the report {report:.1f} s.")
    print(f"Outside the runs, start-up included: {1 - inside / (whole - report):.1%}.")


if __name__ == "__main__":
    main()
