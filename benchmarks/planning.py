"""Plans on seeds that no prompt or rule was tuned on, each replayed in the real env.

families  the default model, the rules of `search` and two controls, on 30 seeds a family
search    `search` on 100 seeds of every id, with plan lengths beside BabyAIBot's
model     the default model on 2 seeds of every id, and on 30 of BossLevel
reuse     the default model's requests over a run of levels, with plan reuse on
"""

from __future__ import annotations

import argparse
import copy
import signal
from pathlib import Path
from statistics import mean
from typing import Any

import gymnasium as gym
import torch
from minigrid.utils.baby_ai_bot import BabyAIBot

import llmguide
from benchmarks.common import RESULTS, Results, print_table, short_name
from benchmarks.copying import Copier, shared_words
from llmguide.abstractions import abstraction_of
from llmguide.abstractions.grid.survey import ObstacleSurvey
from llmguide.abstractions.grid.world import members
from llmguide.core import InputError, Planner, Rejection
from llmguide.critics import replay
from llmguide.envs.sources import create
from llmguide.models import DEFAULT_MODEL
from llmguide.planners.dialogue import CutOffError

FIRST_SEED, NODES, BOT_SECONDS = 10_000, 100, 2.0
BOSS = "BabyAI-BossLevel-v0"
FAMILIES = [
    "MiniGrid-Empty-Random-5x5-v0",
    "MiniGrid-LavaGapS5-v0",
    "MiniGrid-LavaCrossingS9N1-v0",
    *(f"MiniGrid-DoorKey-{side}x{side}-v0" for side in (5, 6, 8, 16)),
    "BabyAI-GoToLocal-v0",
    "BabyAI-PickupLoc-v0",
    "BabyAI-OpenDoor-v0",
    "BabyAI-PutNextLocal-v0",
    "BabyAI-UnlockLocalDist-v0",
    "BabyAI-UnlockPickup-v0",
    "BabyAI-UnlockPickupDist-v0",
    "BabyAI-BlockedUnlockPickup-v0",
    "BabyAI-KeyInBox-v0",
    "BabyAI-UnlockToUnlock-v0",
]
REUSED = {
    "MiniGrid-DoorKey-8x8-v0": 2000,
    "BabyAI-GoToLocal-v0": 2000,
    "BabyAI-PutNextLocal-v0": 2000,
    "BabyAI-UnlockPickup-v0": 2000,
    "BabyAI-BlockedUnlockPickup-v0": 2000,
    "BabyAI-UnlockToUnlock-v0": 2000,
    BOSS: 60,
}


def supported_ids() -> list[str]:
    names = []
    for name in gym.registry:
        if name.startswith(("BabyAI-", "MiniGrid-")):
            try:
                abstraction_of(create(name))
            except InputError:
                continue
            names.append(name)
    return names


def bot_length(env: Any) -> int | None:
    """The steps that BabyAIBot takes, or None if it fails, gives up or hangs."""

    def interrupt(*_: Any) -> None:
        raise TimeoutError

    twin = copy.deepcopy(env.unwrapped)
    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, BOT_SECONDS)
    try:
        bot, over = BabyAIBot(twin), False
        while not over:
            _, reward, terminated, truncated, _ = twin.step(bot.replan())
            over = terminated or truncated
    except Exception:  # It fails in many ways, on levels that it was not written for.
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return twin.step_count if reward > 0 else None


def lacks_a_key(problem: Any) -> bool:
    """Whether a locked door has no key anywhere. ObstructedMaze's v0 ids can overwrite one."""
    survey = ObstacleSurvey(problem.initial, problem.names)
    return not all(survey.keys(door) for door in members(problem.initial.locked))


def measure(
    results: Results, name: str, spec: str, seeds: int, bot: bool, planner: Planner | None = None
) -> dict[str, Any]:
    """With a `planner`, `spec` is only its name in the results."""
    key = {"env": name, "planner": spec, "seeds": seeds}
    if results.find(**key):
        return results.find(**key)[0]
    planner = planner or llmguide.make_planner(spec, reuse=False, max_nodes=NODES)
    env = create(name)
    row: dict[str, Any] = {"failed": [], "keyless": 0, "nodes": 0, "steps": 0, "tokens": 0}
    row |= {"calls": 0, "stored": 0, "seconds": 0.0, "bot_solved": 0, "bot": 0, "ours": 0}
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        env.reset(seed=seed)
        problem = abstraction_of(env).ground()
        try:
            result = planner.plan(problem)
        except CutOffError as error:
            result = error.result
        actions = problem.refine(result.plan) if result.plan else []
        cost = result.cost
        for field, amount in (
            ("nodes", result.nodes),
            ("calls", cost.calls),
            ("stored", cost.reused),
            ("tokens", cost.tokens),
            ("seconds", cost.seconds),
        ):
            row[field] = round(row[field] + amount, 2)
        if isinstance(replay(env, actions), Rejection):
            row["failed"].append(seed)
            row["keyless"] += lacks_a_key(problem)
            continue
        row["steps"] += len(result.plan.steps)
        if bot and (length := bot_length(env)):
            row["bot_solved"] += 1
            row["bot"] += length
            row["ours"] += len(actions)
    results.add({**key, **row})
    return results.rows[-1]


def solved(rows: list[dict[str, Any]]) -> str:
    levels = sum(row["seeds"] for row in rows)
    return f"{levels - sum(len(row['failed']) for row in rows):,}/{levels:,}"


def families(results: Results) -> None:
    table = []
    copier = llmguide.make_planner(Copier(shared_words), reuse=False, max_nodes=NODES)
    for name in FAMILIES:
        rows = [measure(results, name, s, 30, False) for s in (DEFAULT_MODEL, "uniform", "search")]
        rows.insert(2, measure(results, name, "copy", 30, False, copier))
        cells = (f"{solved([row])}, {row['nodes'] / 30:.1f}" for row in rows)
        table.append([short_name(name), *cells, f"{rows[0]['nodes'] / rows[1]['nodes']:.2f}"])
    print_table(["Family", "Model", "Uniform", "Copy", "Rules", "Model ÷ uniform"], table)


def search(results: Results) -> None:
    rows = [measure(results, n, "search", 100, n.startswith("BabyAI")) for n in supported_ids()]
    table = []
    for row in rows:
        both = row["bot_solved"]
        lengths = [f"{row[side] / both:.1f}" if both else "" for side in ("ours", "bot")]
        table.append([row["env"], solved([row]), row["keyless"] or "", both or "", *lengths])
    print_table(["Id", "Solved", "Failures with no key", "Bot solved", "Actions", "Bot's"], table)
    both = sum(row["bot_solved"] for row in rows)
    ours, theirs = (sum(row[side] for row in rows) / both for side in ("ours", "bot"))
    print(f"Solved {solved(rows)}. Actions: {ours:.1f}, and the bot's {theirs:.1f}, on {both:,}.")


def model(results: Results) -> None:
    groups = {
        suite: [measure(results, n, DEFAULT_MODEL, 2, False) for n in supported_ids() if suite in n]
        for suite in ("BabyAI", "MiniGrid")
    }
    groups["BossLevel"] = [measure(results, BOSS, DEFAULT_MODEL, 30, False)]
    table = []
    for label, rows in groups.items():
        calls = sum(row["calls"] for row in rows)
        each = [
            f"{sum(row[k] for row in rows) / calls:,.1f}" if calls else ""
            for k in ("tokens", "seconds")
        ]
        table.append(
            [label, solved(rows), f"{mean(r['nodes'] / r['seeds'] for r in rows):.1f}", *each]
        )
    print_table(["Levels", "Solved", "Requests a level", "Tokens a call", "Seconds a call"], table)


def reuse(results: Results) -> None:
    for name, levels in REUSED.items():
        if not results.find(env=name):
            env = llmguide.wrap(create(name), DEFAULT_MODEL, max_unplanned=1.0)
            requests = []
            for seed in range(FIRST_SEED, FIRST_SEED + levels):
                env.reset(seed=seed)
                requests.append(env.planning.cost.calls + env.planning.cost.reused)
            figures = {"first": requests[0], "later": requests[-1] - requests[0]}
            figures |= {"library": env.planning.sources["library"], "none": env.planning.unplanned}
            results.add({"env": name, "levels": levels, **figures})
    header = ["Level", "Levels", "First plan's requests", "Later requests", "Reused", "No plan"]
    print_table(header, (list(row.values()) for row in results.rows))


def main() -> None:
    parts = {"families": families, "search": search, "model": model, "reuse": reuse}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    parts[arguments.part](Results(arguments.results / f"planning-{arguments.part}.jsonl"))


if __name__ == "__main__":
    main()
