"""Planners by model size and by prompt, beside those with no model. Every call is a live one."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import llmguide
from benchmarks.common import RESULTS, Results, print_table
from benchmarks.planning import NODES, measure, solved
from llmguide.core import Planner, PlanResult, Wording
from llmguide.models import DEFAULT_MODEL, load_model

SEEDS, WHOLE_PLAN_SEEDS = 5, 2
SIZES = ("135M", "360M", "1.7B")
FAMILIES = (
    "MiniGrid-DoorKey-8x8-v0",
    "BabyAI-GoToLocal-v0",
    "BabyAI-PickupLoc-v0",
    "BabyAI-PutNextLocal-v0",
    "BabyAI-UnlockPickup-v0",
    "BabyAI-UnlockPickupDist-v0",
)
PROMPTS: dict[str, Callable[[Wording], Wording]] = {
    "examples reversed": lambda wording: replace(wording, examples=wording.examples[::-1]),
    "no examples": lambda wording: replace(wording, examples=()),
}


@dataclass
class Reworded:
    planner: Planner
    change: Callable[[Wording], Wording]

    def plan(self, problem: Any) -> PlanResult:
        stock, wording = type(problem), self.change(problem.wording)
        problem.__class__ = type("Reworded", (stock,), {"wording": wording})
        return self.planner.plan(problem)


def row(results: Results, label: str, planner: Planner, seeds: int = SEEDS) -> list[object]:
    rows = [measure(results, name, label, seeds, False, planner) for name in FAMILIES]
    nodes, calls, tokens, seconds = (
        sum(each[key] for each in rows) / (seeds * len(rows))
        for key in ("nodes", "calls", "tokens", "seconds")
    )
    return [label, solved(rows), f"{nodes:.1f}", f"{calls:.1f}", f"{tokens:,.0f}", f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "planning-sizes.jsonl")
    results = Results(parser.parse_args().results)
    torch.set_num_threads(1)

    def planner(spec: Any, **options: Any) -> Planner:
        return llmguide.make_planner(spec, reuse=False, max_nodes=NODES, reply_tokens=64, **options)

    table = [row(results, name, planner(name)) for name in ("uniform", "search")]
    for size in SIZES:
        model = load_model(DEFAULT_MODEL.replace(SIZES[0], size), cache=False)
        table.append(row(results, f"{size}, guided", planner(model, cache=False)))
        for name, change in PROMPTS.items() if size == SIZES[0] else ():
            reworded = Reworded(planner(model, cache=False), change)
            table.append(row(results, f"{size}, guided, {name}", reworded))
        unchecked = planner(model, cache=False, strategy="unchecked")
        table.append(row(results, f"{size}, no critic", unchecked, WHOLE_PLAN_SEEDS))
    print_table(["Planner", "Valid", "Nodes", "Calls", "Tokens", "Seconds"], table)


if __name__ == "__main__":
    main()
