"""ILQL and PPO at their defaults on small text tasks. Each seed has its own 200 random episodes.

python -m benchmarks.text_defaults
"""

from __future__ import annotations

from benchmarks.common import RESULTS, Results, print_table
from benchmarks.small_text_tasks import Cafe, Helpdesk, Lift, Pharmacy, Shed
from llmguide.text import Learner, generate

TASKS, SEEDS, STEPS = (Helpdesk, Pharmacy, Lift, Shed, Cafe), range(5), 1500
ALGOS = ("ilql", "ppo")


def main() -> None:
    results, rows = Results(RESULTS / "text_defaults.jsonl"), []
    for task in TASKS:
        rows.append(row := [task.__name__])
        for algo in ALGOS:
            key = {"task": task.__name__, "algo": algo}
            for seed in (seed for seed in SEEDS if not results.find(**key, seed=seed)):
                learner = Learner(task, algo, data=generate(task, seed=seed), seed=seed)
                learner.learn(STEPS)
                results.add({**key, "seed": seed, "success": learner.evaluate(500)["success"]})
            row.append(", ".join(f"{100 * each['success']:.0f}" for each in results.find(**key)))
    print_table(["Task", *ALGOS], rows)


if __name__ == "__main__":
    main()
