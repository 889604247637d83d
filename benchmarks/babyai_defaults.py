"""Trains recurrent PPO on BabyAI's GoTo with nothing set, and tests it in minigrid's own env."""

from __future__ import annotations

import time

import llmguide
from benchmarks.babyai import TEST_LEVELS
from benchmarks.common import RESULTS, Results


def main() -> None:
    results = Results(RESULTS / "babyai-defaults.jsonl")
    if not results.rows:
        start = time.process_time()
        run = llmguide.train("BabyAI-GoTo-v0", "recurrent_ppo", 2_000_000)
        figures = {"seconds": round(time.process_time() - start), "episodes": len(run.episodes)}
        results.add(figures | {"planning": run.summary()["planning"], **run.evaluate(TEST_LEVELS)})
    print(results.rows[0])


if __name__ == "__main__":
    main()
