"""Runs or resumes study files, keeps a small copy of their runs, and prints their tables."""

from __future__ import annotations

import argparse
import json
import tomllib
from contextlib import chdir
from pathlib import Path
from typing import Any

import llmguide
from benchmarks.common import RESULTS, STUDIES, print_table
from llmguide import registry
from llmguide.studies.summary import Summary
from llmguide.studies.tables import learners_table, results_table, roles_table, scores_table
from llmguide.training.episodes import score_of
from llmguide.training.spec import METHOD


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


def keep(name: str, summary: Summary, only_some: bool) -> None:
    """The stored runs of other arms stay. A run with no `method` is from before method 3."""
    path, rows = RESULTS / "studies" / f"{name}.jsonl", []
    if only_some and path.exists():
        arms = {group.arm for group in summary.groups.values()}
        stored = map(json.loads, path.read_text().splitlines()[1:])
        rows = [row for row in stored if row["arm"] not in arms]
    for group in summary.groups.values():
        place = {"env": group.env, "algo": group.algo, "arm": group.arm}
        for seed, run in group.runs.items():
            rows.append({**place, "seed": seed, "method": METHOD, **brief(run)})
    header = {"version": 1, "machine": run["hardware"], "packages": run["versions"]}
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in (header, *rows)))


def untuned(table: dict[str, Any]) -> dict[str, Any]:
    """Without the learners' tables, whose values `tune` would leave alone."""
    kept = {key: value for key, value in table.items() if key not in registry.ALGORITHMS}
    return kept | (
        {"arms": {k: untuned(v) for k, v in table["arms"].items()}} if "arms" in table else {}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="+", choices=[path.stem for path in STUDIES.glob("*.toml")]
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("out"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--arms", nargs="+", help="run only these")
    parser.add_argument("--seeds", type=int, help="in place of the file's")
    parser.add_argument("--trials", type=int, help="tune anew, in place of the file's settings")
    arguments = parser.parse_args()
    for name in arguments.studies:
        spec = tomllib.loads((STUDIES / f"{name}.toml").read_text())
        out = arguments.out.absolute() / name
        spec["arms"] = {arm: spec["arms"][arm] for arm in arguments.arms or spec["arms"]}
        spec["seeds"] = arguments.seeds or spec["seeds"]
        with chdir(STUDIES):
            how = {"workers": arguments.workers, "progress": True}
            if arguments.trials:
                spec = llmguide.tune(untuned(spec), out, trials=arguments.trials, **how).file
            summary = llmguide.study(spec, out, **how)
        keep(name, summary, only_some=bool(arguments.arms))
        shown = [table(summary) for table in (results_table, scores_table, roles_table)]
        for header, *rows in (*shown, *(learners_table(summary, m) for m in summary.metrics)):
            if rows:
                print_table(header, rows)


if __name__ == "__main__":
    main()
