"""Trains recurrent PPO on the 19 levels of the BabyAI paper, and prints one table.

It goes on where it was cut off: finished runs are in the results, and others have checkpoints.
"""

from __future__ import annotations

import argparse
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.babyai_levels import LEVELS, source_of
from benchmarks.common import RESULTS, Results, print_table
from llmguide.outputs import write_bytes
from llmguide.training.algorithm import algorithm_named
from llmguide.training.checkpoints import Checkpoints, resumed
from llmguide.training.evaluation import play_evaluation
from llmguide.training.run import Run
from llmguide.training.spec import METHOD

ARMS: dict[str, dict[str, Any]] = {
    "shaping": {"planner": "search"},
    "shaping and imitation": {"planner": "search", "imitation": 1},
    # The best of those in babyai_tuning.py.
    "unguided": {
        "planner": None,
        "start_discount": 0.9,
        "settings": {
            "gae_lambda": 0.8,
            "ent_coef": 1e-4,
            "normalize_advantage": False,
            "n_epochs": 4,
        },
    },
}
BUDGET, THRESHOLD = 2_000_000, 0.95
TEST_LEVELS, RECENT, SPACING, POINTS = 500, 200, 1.25, 20


class _SolvedError(Exception):
    pass


class _Tests:
    """Tests a run once its recent training episodes promise that it will pass, and then ends it."""

    def __init__(self, run: Run, venv: Any, threshold: float) -> None:
        self._run, self._venv, self._threshold = run, venv, threshold
        self.taken: list[tuple[int, float]] = []

    def __call__(self) -> None:
        recent, last = (
            self._run.episodes.successes[-RECENT:],
            self.taken[-1][0] if self.taken else 0,
        )
        promising = sum(map(bool, recent)) >= RECENT * (0.4 + 0.6 * self._threshold)
        due = promising and self._run.model.num_timesteps >= SPACING * last
        if due and self.take() >= self._threshold:
            raise _SolvedError

    def take(self) -> float:
        success = play_evaluation(self._run, self._venv)["success"] or 0.0
        self.taken.append((self._run.model.num_timesteps, success))
        return success


def measure(key: dict[str, Any], out: Path) -> dict[str, Any]:
    algorithm, start = algorithm_named("recurrent_ppo"), time.process_time()
    options = {"steps": key["budget"], "seed": key["seed"], "held_out": TEST_LEVELS}
    spec = algorithm.spec(source_of(key["level"]), ARMS[key["arm"]] | options)
    file = out / ("-".join(map(str, key.values())).replace(" ", "_") + ".zip")
    run = resumed(algorithm, spec, file.read_bytes()) if file.exists() else algorithm.build(spec)
    with closing(run.acting_envs(n_envs=TEST_LEVELS, levels=TEST_LEVELS)) as venv:
        tests = _Tests(run, venv, key["threshold"])
        run.pauses += [tests, Checkpoints(run, algorithm, partial(write_bytes, file), dict)]
        with suppress(_SolvedError):
            algorithm.learn([run])
            tests.take()
    file.unlink(missing_ok=True)
    (steps, success), log = tests.taken[-1], run.episodes
    parts = np.minimum(np.array(log.steps) * POINTS // steps, POINTS - 1)
    ended, won = (np.bincount(parts, w, POINTS) for w in (None, np.array(log.successes, float)))
    return {
        **{"method": METHOD, "success": success, "steps": steps, "episodes": len(log)},
        **{"tests": len(tests.taken), "held_out": run.settings["held_out"]},
        **{"ended": ended.tolist(), "won": won.astype(int).tolist()},
        "seconds": round(time.process_time() - start),
    }


def _cell(runs: list[dict[str, Any]]) -> str:
    """The mean success, and the most steps and episodes that a seed took, in thousands."""
    steps, episodes = (max(run[name] for run in runs) / 1000 for name in ("steps", "episodes"))
    return f"{np.mean([run['success'] for run in runs]):.1%} ({steps:,.0f}; {episodes:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=[*LEVELS])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=[*ARMS])
    parser.add_argument("--steps", type=int, default=BUDGET, help="each run's budget")
    parser.add_argument(
        "--threshold", type=float, default=THRESHOLD, help="the success that ends a run"
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("out") / "babyai")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in given.levels:
        level, cells = LEVELS[name], []
        for arm in given.arms:
            runs = []
            for seed in range(3 if level.small else 1):
                key = {"level": name, "arm": arm, "seed": seed}
                key |= {"budget": given.steps, "threshold": given.threshold}
                results = Results(RESULTS / "babyai.jsonl")  # Another process may have added to it.
                if not results.find(**key):
                    results.add(key | measure(key, given.out))
                runs.append(results.find(**key)[0])
            cells.append(_cell(runs))
        rows.append([name, len(runs), *cells, f"{level.imitation}%", level.episodes])
    arms = map(str.capitalize, given.arms)
    print_table(["Level", "Seeds", *arms, "Published imitation", "Published PPO"], rows)


if __name__ == "__main__":
    main()
