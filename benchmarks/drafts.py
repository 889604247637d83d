"""How often a small model's operators pass, for three tasks."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import torch

from benchmarks.common import RESULTS, Results, print_table
from benchmarks.studies import own_tasks
from llmguide.abstractions import FromModel
from llmguide.models import DEFAULT_MODEL

SIZES, REPLY_TOKENS, CHECK_STEPS = ("135M", "360M", "1.7B"), 64, 100_000
TASKS = {
    "Vault": (own_tasks.vault, own_tasks.VAULT_RULES, own_tasks.VAULT_FACTS, ["has_gold"]),
    "Taxi": (
        lambda: gym.make("Taxi-v4"),
        "Pick up the passenger. A passenger in the taxi can be let out again, or be delivered.",
        {"in_taxi": lambda s: s // 4 % 5 == 4, "delivered": lambda s: s // 4 % 5 == s % 4},
        ["delivered"],
    ),
    "Mario": (
        lambda: gym.make("llmguide/Mario-v0"),
        "Go downstairs, or back up. The key and the hidden key can each be taken downstairs.",
        {
            "downstairs": lambda obs: obs[0] > 1,
            "has_key": lambda obs: obs[2],
            "has_hidden_key": lambda obs: obs[3],
        },
        ["has_key", "has_hidden_key"],
    ),
}


def cell(results: Results, size: str, task: str) -> str:
    """A draft that passes is held against much more play, which shows whether it is right."""
    if not results.find(size=size, task=task):
        build, description, facts, goal = TASKS[task]
        model = DEFAULT_MODEL.replace(SIZES[0], size)
        route = FromModel(description, facts, goal, model=model, reply_tokens=REPLY_TOKENS)
        draft, longer = route.draft(build()), replace(route, steps=CHECK_STEPS).record(build(), 1)
        right = not any(longer.objections(draft.operators, frozenset(goal))) and all(
            any(longer.uses(each).values()) and longer.refuted_in(each) is None
            for each in draft.operators
        )
        found = {"rounds": draft.rounds, "passes": not draft.objections, "right": right}
        results.add(
            {"size": size, "task": task, **found, "operators": [*map(str, draft.operators)]}
        )
    (row,) = results.find(size=size, task=task)
    verdict = "right" if row["right"] else "passes, wrongly" if row["passes"] else "fails"
    return f"{verdict} ({row['rounds']})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "drafts.jsonl")
    results = Results(parser.parse_args().results)
    torch.set_num_threads(1)
    rows = [[size, *(cell(results, size, task) for task in TASKS)] for size in SIZES]
    print_table(["SmolLM2", *TASKS], rows)


if __name__ == "__main__":
    main()
