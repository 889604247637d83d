"""Does Φ lead to the goal from states off the plan, and what does it cost to compute there?

From where random moves lead, it takes the move that raises Φ most, again and again. A start is
`lost` if Φ is at its floor there, and `stuck` if the ascent ends at a peak short of the goal.
"""

from __future__ import annotations

import argparse
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

import llmguide
from benchmarks.common import RESULTS, Results, print_table
from benchmarks.crafting import Crafting, Game

GAMES, STARTS, LONGEST_WANDER, SECONDS = 8, 3, 60, 0.5
FIRST_SEED = 200
"""No game from here on was looked at while the potential was written."""

RULES: dict[str, dict[str, Any]] = {
    "plain": {},
    "zones": {"zones": 3},
    "stock and drops": {"stock": 3, "drops": True},
    "rival recipes and zones": {"rivals": 3, "zones": 3},
    "pddl": {"zones": 2, "cap": 4},
}


def shaped(name: str, seed: int) -> tuple[Game, Any]:
    game = Game(seed, **RULES[name])
    planner, route = ("search", game.by_pddl()) if name == "pddl" else (game, game.by_functions())
    env = llmguide.wrap(Crafting(game), planner, abstraction=route)
    env.reset(seed=0)
    return game, env


def ascent(game: Game, env: Any, state: tuple[int, ...]) -> str:
    def height(obs: tuple[int, ...]) -> float:
        return env.potential.measure(env.abstraction.observe(obs))[0]

    if not height(state):
        return "lost"
    while not any(map(game.won, onward := game.moves(state).values())):
        if height(best := max(onward, key=height)) <= height(state):
            return "stuck"
        state = best
    return "reached"


def random_play(env: Any, rng: random.Random) -> tuple[int, float]:
    """Steps and CPU seconds, in episodes of 200 steps, from a cold start."""
    start, steps = time.process_time(), 0
    while time.process_time() - start < SECONDS:
        steps += 1
        if env.step(rng.randrange(env.action_space.n))[2] or steps % 200 == 0:
            env.reset()
    return steps, time.process_time() - start


def measure(name: str) -> dict[str, Any]:
    outcomes, played = Counter[str](), []
    for seed in range(FIRST_SEED, FIRST_SEED + GAMES):
        (game, env), rng = shaped(name, seed), random.Random(seed)
        played.append(random_play(env, random.Random(seed)))
        for _ in range(STARTS):
            outcomes[ascent(game, env, game.wander(rng, rng.randint(1, LONGEST_WANDER)))] += 1
    rates = sorted(steps / seconds for steps, seconds in played)
    counts = {each: outcomes[each] for each in ("reached", "stuck", "lost")}
    return {"rules": name, **counts, "median_steps_per_second": round(rates[len(rates) // 2])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "off_plan.jsonl")
    results = Results(parser.parse_args().results)
    for name in RULES:
        if not results.find(rules=name):
            results.add(measure(name))
    print_table(list(results.rows[0]), (list(row.values()) for row in results.rows))


if __name__ == "__main__":
    main()
