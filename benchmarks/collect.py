"""Runs or resumes study files, keeps a small copy of their runs, and prints their tables."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import llmguide
from benchmarks.common import RESULTS, STUDIES, print_table
from llmguide.studies.summary import Summary
from llmguide.studies.tables import learners_table, results_table, roles_table, scores_table
from llmguide.training.episodes import score_of


def brief(run: dict[str, Any]) -> dict[str, Any]:
    row = {name: [round(value, 3) for value in values] for name, values in run["metrics"].items()}
    if planning := run["planning"]:
        cost = planning["cost"]
        row |= {key: planning[key] for key in ("episodes", "unplanned", "sources")}
        row |= {
            "requests": cost["calls"] + cost["reused"],
            "rollout_steps": planning.get("rollout_steps", 0),
        }
    if role := run.get("role"):
        row |= {key: role[key] for key in ("source", "questions", "unreadable")}
        row["requests"] = role["cost"]["calls"] + role["cost"]["reused"]
    if anchors := run.get("anchors"):
        row["anchors"] = [round(anchors[key], 3) for key in ("worst", "data", "best")]
    if rates := run.get("achievement_rates"):
        row |= {"score": round(score_of(rates), 2), "rates": [round(r, 2) for r in rates.values()]}
    return row | {"seconds": round(run["seconds"], 1)}


def keep(name: str, summary: Summary) -> None:
    rows = []
    for group in summary.groups.values():
        for seed, run in group.runs.items():
            rows.append(
                {"env": group.env, "algo": group.algo, "arm": group.arm, "seed": seed, **brief(run)}
            )
    header = {"version": 1, "machine": run["hardware"], "packages": run["versions"]}
    lines = (json.dumps(row, separators=(",", ":")) + "\n" for row in (header, *rows))
    (RESULTS / "studies").mkdir(exist_ok=True)
    (RESULTS / "studies" / f"{name}.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="+", choices=[path.stem for path in STUDIES.glob("*.toml")]
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("out"))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for name in arguments.studies:
        source, out = STUDIES / f"{name}.toml", arguments.out / name
        summary = llmguide.study(source, out, workers=arguments.workers, progress=True)
        keep(name, summary)
        shown = [table(summary) for table in (results_table, scores_table, roles_table)]
        for header, *rows in (*shown, *(learners_table(summary, m) for m in summary.metrics)):
            if rows:
                print_table(header, rows)


if __name__ == "__main__":
    main()
