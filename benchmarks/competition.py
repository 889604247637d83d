"""Times `search` and the critic on PDDL problems, each in a folder with its domain.pddl."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from statistics import median

import llmguide
from benchmarks.common import RESULTS, Results, print_table
from llmguide.abstractions import read_pddl
from llmguide.core import CheckedPlan
from llmguide.critics import PlanCritic


def measure(path: Path) -> dict[str, float]:
    files, start = (path.with_name("domain.pddl"), path), time.process_time()
    result = llmguide.make_planner("search").plan(read_pddl(*files))
    row = {"valid": False, "seconds": round(time.process_time() - start, 3), "nodes": result.nodes}
    if result.plan is not None:
        fresh, start = read_pddl(*files), time.process_time()
        row["valid"] = isinstance(PlanCritic().check(fresh, result.plan.steps), CheckedPlan)
        row |= {
            "check_ms": round(1000 * (time.process_time() - start), 2),
            "steps": len(result.plan.steps),
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=RESULTS / "competition.jsonl")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    for path in sorted(arguments.folder.glob("*/*.pddl")):
        name = f"{path.parent.name}/{path.stem}"
        if path.stem != "domain" and not results.find(problem=name):
            results.add({"problem": name, **measure(path)})
    solved = results.find(valid=True)
    times = ([row[key] for row in solved] for key in ("seconds", "check_ms"))
    cells = [f"{median(each):g} ({max(each):g})" for each in times]
    header = ["Solved", "Seconds to read and plan (most)", "Milliseconds to check (most)"]
    print_table(header, [[f"{len(solved)}/{len(results.rows)}", *cells]])


if __name__ == "__main__":
    main()
