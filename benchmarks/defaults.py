"""How near PPO at its defaults comes to the best policy on six small envs, and how soon."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

import llmguide
from benchmarks.common import PUBLISHED_PPO, RESULTS, Results, print_table
from benchmarks.exact import task_of
from llmguide.models import DEFAULT_MODEL

HOUSEHOLD, MARIO, MINECRAFT = (f"llmguide/{w}-v0" for w in ("Household", "Mario", "Minecraft"))
ENVS = ("Taxi-v4", "CliffWalking-v1", "FrozenLake8x8-v1", HOUSEHOLD, MARIO, MINECRAFT)
STEPS, TUNING_SEED, NEAR = 200_000, 100, 0.1
MARKS = np.geomspace(2000, STEPS, 21)[:-1]
ARMS: dict[str, dict[str, Any]] = {
    "train, search": {"planner": "search"},
    "train, model": {"planner": DEFAULT_MODEL},
    "script, search": {"planner": "search", "script": True},
    "script, model": {"planner": DEFAULT_MODEL, "script": True},
}
UNSHAPED: dict[str, list[dict[str, Any]]] = {
    "ppo": [PUBLISHED_PPO, {**PUBLISHED_PPO, "ent_coef": 0.05, "n_steps": 32, "batch_size": 128}],
    "dqn": [{}],
}


class Successes(BaseCallback):
    def __init__(self, env: str) -> None:
        super().__init__()
        self.task, self.curve = task_of(env), list[float]()

    def _on_rollout_start(self) -> None:
        if passed := int((self.model.num_timesteps >= MARKS).sum()) - len(self.curve):
            self.curve += [round(self.task.success(self.model), 4)] * passed

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self.curve.append(round(self.task.success(self.model), 4))


def measure(results: Results, env: str, arm: dict[str, Any], seed: int) -> list[float]:
    """The success at each of `MARKS`, and at the end."""
    key = {"env": env, "arm": arm, "seed": seed}
    if not results.find(**key):
        given, watch = dict(arm), Successes(env)
        if given.pop("script", False):
            shaped = llmguide.wrap(gym.make(env), **given)
            llmguide.PPO("MlpPolicy", shaped, seed=seed).learn(STEPS, watch)
            planning = shaped.planning
        else:
            own = {k: given.pop(k) for k in ("algo", "planner", "start_discount") if k in given}
            run = llmguide.train(env, steps=STEPS, seed=seed, callback=watch, settings=given, **own)
            planning = run.planning
        plans = planning and {"sources": planning.sources, "refuted": len(planning.refuted)}
        results.add({**key, "success": watch.curve, **(plans or {})})
    return results.find(**key)[0]["success"]


def row(env: str, name: str, curves: list[list[float]]) -> list[object]:
    best, steps = task_of(env).success(), [*MARKS, STEPS]
    near = [[s for s, value in zip(steps, c, strict=True) if value >= best - NEAR] for c in curves]
    median = statistics.median(min(each, default=np.inf) for each in near)
    return [
        *(env, f"{100 * best:.0f}", name, ", ".join(f"{100 * c[-1]:.0f}" for c in curves)),
        sum(curve[-1] >= best - NEAR for curve in curves),
        f"{max(100 * (max(curve) - curve[-1]) for curve in curves):.0f}",
        f"{median / 1000:.0f}" if median < np.inf else f"> {STEPS // 1000}",
    ]


def tuned(results: Results, env: str, algo: str) -> dict[str, Any]:
    """The unshaped arm whose curve is highest on the tuning seed."""
    arms = [{"algo": algo, "planner": None, **each} for each in UNSHAPED[algo]]
    if len(arms) == 1:
        return arms[0]
    return max(arms, key=lambda arm: sum(measure(results, env, arm, TUNING_SEED)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "defaults.jsonl")
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=ENVS)
    parser.add_argument("--arms", nargs="+", choices=[*ARMS, *UNSHAPED], default=list(ARMS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    results, rows = Results(arguments.results), []
    torch.set_num_threads(1)
    for env in arguments.envs:
        for name in arguments.arms:
            arm = ARMS.get(name) or tuned(results, env, name)
            curves = [measure(results, env, arm, seed) for seed in range(arguments.seeds)]
            rows.append(row(env, name, curves))
    print_table(["Env", "Best", "Arm", "Final success", "Near", "Fall", "Steps"], rows)


if __name__ == "__main__":
    main()
