"""Measures Crafter's parts: the envs' speed, the planners, and the scripted walker."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import crafter
import gymnasium as gym
import numpy as np
import torch

import llmguide
from benchmarks.common import RESULTS, Results
from benchmarks.copying import Copier, missing_thing
from llmguide.abstractions.crafter.problems import GoalProblem
from llmguide.abstractions.crafter.reader import problem_of
from llmguide.models import DEFAULT_MODEL
from llmguide.training.episodes import Episodes

SYMBOLS = "llmguide/CrafterSymbolic-v0"
GOALS = crafter.constants.achievements
WALKED = (
    *("make_wood_pickaxe", "make_stone_pickaxe", "collect_iron"),
    *("make_iron_pickaxe", "collect_diamond", "eat_plant"),
)
EPISODES = 200

Row = dict[str, Any]


def _stock() -> tuple[Callable[[], Any], Callable[[int], bool]]:
    env = crafter.Env(seed=0)
    return env.reset, lambda action: env.step(action)[2]


def _ours(env: gym.Env) -> tuple[Callable[[], Any], Callable[[int], bool]]:
    env.reset(seed=0)
    return env.reset, lambda action: any(env.step(action)[2:4])


def speed(results: Results) -> Iterator[Row]:
    """Random actions on one thread, with the resets, after a round that compiles everything."""
    envs = {
        "stock": (_stock, 5000),
        "symbolic": (lambda: _ours(gym.make(SYMBOLS)), 40_000),
        "symbolic, shaped": (lambda: _ours(llmguide.wrap(gym.make(SYMBOLS), "search")), 40_000),
    }
    rng = np.random.default_rng(0)
    for name, (build, steps) in envs.items():
        reset, step = build()
        for count in (500, steps):
            start, resets = time.perf_counter(), []
            over = True
            for action in rng.integers(17, size=count).tolist():
                if over:
                    before = time.perf_counter()
                    reset()
                    resets.append(time.perf_counter() - before)
                over = step(action)
        rate = round(steps / (time.perf_counter() - start))
        yield {"env": name, "steps_per_second": rate, "reset_ms": round(1e3 * np.mean(resets), 1)}
    for name, planner in (("compiled", None), ("compiled, shaped", "search")):
        venv = llmguide.make_vec(SYMBOLS, 16, planner=planner, seed=0)
        venv.reset()
        for count in (100, 10_000):
            start = time.perf_counter()
            for actions in rng.integers(17, size=(count, 16)):
                venv.step(actions)
        yield {"env": name, "steps_per_second": round(16 * count / (time.perf_counter() - start))}


class _Unhinted(GoalProblem):
    """It tells the model the goal and the inventory, and nothing of the recipes."""

    def describe(self, state: Any) -> str:
        held = [f"{n} {item}" for item, n in zip(self.tree.caps, state.items, strict=True) if n]
        text = f"You have {', '.join(held) or 'nothing'}. You must {self.goal}."
        return text.replace("_", " ")


def planning(results: Results) -> Iterator[Row]:
    planners: dict[str, Any] = {"model": DEFAULT_MODEL, "uniform": "uniform", "search": "search"}
    cases = [(name, goal) for goal in (*GOALS, None) for name in planners]
    planners["copy"] = Copier(missing_thing)
    cases += [("copy", goal) for goal in GOALS]  # The open game's question names nothing missing.
    cases += [("model, no hints", goal) for goal in ("make_stone_pickaxe", "collect_diamond")]
    for name, goal in cases:
        if not results.find(part="planning", planner=name, goal=goal):
            options = {"max_nodes": 10**6} if name == "uniform" else {}
            planner = llmguide.make_planner(planners.get(name, DEFAULT_MODEL), **options)
            result = planner.plan(problem_of(goal) if name in planners else _Unhinted(goal))
            row = {"planner": name, "goal": goal, "nodes": result.nodes}
            row["requests"] = result.cost.calls + result.cost.reused
            yield row | {"steps": len(result.plan.steps) if result.plan else None}


def walker(results: Results) -> Iterator[Row]:
    """One whole episode in each of the worlds of seeds 0 to 199, along the default model's plan."""
    for goal in (*WALKED, None):
        for shaping in ("dense", "map"):
            if results.find(part="walker", goal=goal, shaping=shaping):
                continue
            venv: Any = llmguide.make_vec(SYMBOLS, EPISODES, goal=goal, shaping=shaping)
            venv.use_evaluation_seeds()
            venv.reset()
            log, playing, timeouts = Episodes(), np.arange(EPISODES), 0
            while len(playing):
                _, _, dones, infos = venv.step_arrays(venv.advice().argmax(1), playing.tolist())
                for env in dones.nonzero()[0].tolist():
                    log.add(0, infos[env])
                    timeouts += infos[env]["TimeLimit.truncated"]
                playing = playing[~dones[playing]]
            outcome = (
                {"successes": sum(log.successes)} if goal else {"score": round(log.score(), 1)}
            )
            yield {"goal": goal, "shaping": shaping, **outcome, "timeouts": timeouts}


def main() -> None:
    parts = {part.__name__: part for part in (speed, planning, walker)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--results", type=Path, default=RESULTS / "crafter.jsonl")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    torch.set_num_threads(1)
    for name in arguments.parts:
        if name != "speed" or not results.find(part=name):
            for row in parts[name](results):
                results.add({"part": name, **row})
        print(*results.find(part=name), sep="\n")


if __name__ == "__main__":
    main()
