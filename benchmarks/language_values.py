"""Natural Language RL, by rule, by a model and at random, against the exact optimum."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.common import RESULTS, Results, print_table
from llmguide.roles import NLRL
from llmguide.roles.nlrl.worlds import World, reachable, rollout
from llmguide.roles.tasks import Breakthrough, Maze, TicTacToe

# Each with its way of evaluating: sweeps, method and samples.
TASKS: dict[str, tuple[Callable[[], Any], int, str, int | None]] = {
    "Maze": (Maze, 15, "td", None),
    "FrozenLake": (lambda: gym.make("FrozenLake-v1"), 15, "td", None),
    "Tic-tac-toe": (TicTacToe, 1, "monte_carlo", 4),
    "Breakthrough": (Breakthrough, 1, "monte_carlo", 4),
}
STATES, HORIZON = 100, 100


def best_moves(world: World) -> dict[Any, set[str]]:
    """By value iteration over the horizon, for the states in which the choice matters."""
    table = {s: {m: world.outcomes(s, m) for m in world.moves(s)} for s in reachable(world)}
    values: dict[Any, float] = {}
    for _ in range(HORIZON):
        q = {
            s: {m: sum(p * (r + values.get(t, 0)) for p, t, r in row[m]) for m in row}
            for s, row in table.items()
        }
        if values == (values := {s: max(row.values()) for s, row in q.items()}):
            break
    best = {s: {m for m in row if row[m] > values[s] - 1e-9} for s, row in q.items()}
    return {s: moves for s, moves in best.items() if len(moves) < len(q[s])}


def share(task: str, arm: str, seed: int) -> dict[str, Any]:
    build, sweeps, method, samples = TASKS[task]
    size, _, direct = arm.partition(" ")
    model = {"rules": "rules", "none": None}.get(size, f"hf:HuggingFaceTB/SmolLM2-{size}-Instruct")
    learner = NLRL(build(), model, seed=seed)
    best = best_moves(learner.world)
    chosen = np.random.default_rng(seed).permutation(len(best))[:STATES]
    states = [list(best)[index] for index in chosen]
    if not direct:
        learner.iterate(
            sweeps, method=method, samples=samples, states=None if sweeps > 1 else states
        )
    act = learner.ask_directly if direct else learner.act
    right = sum(act(state) in best[state] for state in states)
    return {"optimal": right, "states": len(states), "questions": learner.account.questions}


def actor_critic(arm: str, seed: int) -> dict[str, Any]:
    """The share of 200 games of tic-tac-toe that are won, before and after a round of 100."""
    learner = NLRL(world := TicTacToe(), "rules" if arm == "rules" else arm, seed=seed)
    agent, wins = learner.actor_critic(), []
    for rounds in range(2):
        if rounds:
            agent.train(100)
        rng = np.random.default_rng(seed)
        games = (rollout(world, world.starts[0], agent.act, HORIZON, rng) for _ in range(200))
        wins.append(sum(steps[-1].reward > 0 for steps in games) / 200)
    return {"wins": wins}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", help='Such as rules, none, 360M or "360M direct".')
    parser.add_argument("--actor-critic", metavar="MODEL", help="Who judges the rollouts.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments, results = parser.parse_args(), Results(RESULTS / "language_values.jsonl")
    for seed in arguments.seeds:
        for key in ({"task": t, "arm": a, "seed": seed} for a in arguments.arms for t in TASKS):
            if not results.find(**key):
                results.add(key | share(key["task"], key["arm"], seed))
        key = {"task": "actor-critic", "arm": arguments.actor_critic, "seed": seed}
        if arguments.actor_critic and not results.find(**key):
            results.add(key | actor_critic(arguments.actor_critic, seed))
    arms = list(dict.fromkeys(row["arm"] for row in results.rows if "optimal" in row))

    def cell(task: str, arm: str) -> str:
        return ", ".join(f"{r['optimal']}/{r['states']}" for r in results.find(task=task, arm=arm))

    print_table(["Task", *arms], ([task, *(cell(task, arm) for arm in arms)] for task in TASKS))
    rows = ([r["arm"], r["seed"], r["wins"]] for r in results.find(task="actor-critic"))
    print_table(["Actor-critic", "Seed", "Wins"], rows)


if __name__ == "__main__":
    main()
