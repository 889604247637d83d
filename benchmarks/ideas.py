"""Changes to the default, tried on the levels where it gains least."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.common import RESULTS, Results, print_table, short_name
from benchmarks.trials import Change, trial
from benchmarks.tuning import SEEDS
from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.world import WORLD
from llmguide.core import Plan
from llmguide.studies import stats
from llmguide.training.discount import RisingDiscount
from llmguide.training.recipes import START_DISCOUNT
from llmguide.training.run import Run

LEVELS = {  # The study's budget, how much of it is run, and its metric.
    "MiniGrid-LavaGapS5-v0": (100_000, 8_000, "return"),
    "BabyAI-GoToLocal-v0": (200_000, 24_000, "success"),
    "BabyAI-PickupLoc-v0": (300_000, 64_000, "success"),
}
EAGER = {"learning_rate": 2e-3, "ent_coef": 0.001, "n_steps": 16, "batch_size": 64, "n_epochs": 8}
"""PPO's settings for MEDIC's bonus on MEDIC's levels: four times the updates, at twice the rate."""


def follow_success(run: Run, callbacks: list[BaseCallback]) -> None:
    """The discount goes from its start to γ as recent episodes go from failing to succeeding."""

    class Following(RisingDiscount):
        def _on_rollout_start(self) -> None:
            share = sum(run.episodes.successes[-100:]) / 100
            super()._on_rollout_start()
            discount = START_DISCOUNT + share * (self.model.gamma - START_DISCOUNT)
            self.model.rollout_buffer.gamma = discount

    callbacks[:] = [Following() if isinstance(c, RisingDiscount) else c for c in callbacks]


def start_along_plan(run: Run, callbacks: list[BaseCallback]) -> None:
    """Every other level starts after a random part of its plan. Those steps are not counted."""
    venv: Any = run.model.get_env()
    venv.seed(run.settings["seed"])
    venv.reset()
    pool, rng = venv._pool, np.random.default_rng(run.settings["seed"])
    while len(pool) < pool.size:
        pool.add()
    for index in range(0, pool.size, 2):
        pool._level.reset(seed=int(pool.seeds[index]))
        problem = pool._abstraction.ground()
        actions = problem.refine(Plan(pool.plans[index][0] or ()))
        memory = np.frombuffer(bytearray(problem.initial.world.tobytes()), np.uint8)
        for action in actions[: rng.integers(max(len(actions), 1))]:
            dynamics.step(memory.view(WORLD)[0], action)
        pool.worlds[index] = memory[: pool.worlds.shape[1]]


IDEAS: dict[str, tuple[dict[str, Any], Change | None]] = {
    "The default": ({}, None),
    "A discount that follows success": ({}, follow_success),
    "The sub-goal in the observation": ({"subgoal_obs": True}, None),
    "A fading imitation loss": ({"imitation": 10}, None),
    "Starts along the plan": ({}, start_along_plan),
    "Eager settings": (EAGER, None),
    "Eager settings, with MEDIC's bonus": ({**EAGER, "shaping": "medic"}, None),
}


def cell(results: Results, idea: str, env: str) -> str:
    (arm, change), (budget, stop, metric) = IDEAS[idea], LEVELS[env]
    for seed in SEEDS:
        if not results.find(idea=idea, env=env, seed=seed):
            curve = trial(
                env, "ppo", arm, seed, budget, range(stop // 8, stop + 1, stop // 8), change
            )
            area = round(stats.area(curve["step"], curve[metric], stop), 4)
            results.add({"idea": idea, "env": env, "seed": seed, "area": area})
    areas = [row["area"] for row in results.find(idea=idea, env=env)]
    return f"{np.mean(areas):.2f} ({min(areas):.2f}–{max(areas):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "ideas.jsonl")
    results = Results(parser.parse_args().results)
    torch.set_num_threads(1)
    header = [f"{short_name(env)}, to {stop // 1000}k" for env, (_, stop, _) in LEVELS.items()]
    rows = [[idea, *(cell(results, idea, env) for env in LEVELS)] for idea in IDEAS]
    print_table(["Change", *header], rows)


if __name__ == "__main__":
    main()
