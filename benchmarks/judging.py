"""How well a judge labels episodes, and what an agent learns from its labels."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import optimize, special
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import llmguide
from benchmarks.common import FIXED, RESULTS, Results, print_table
from llmguide.roles import Judge
from llmguide.roles.tasks import Deal, LavaRoom, MatrixGame, Ultimatum

TASKS: dict[str, Callable[[], Any]] = {
    f"{task.__name__}, {objective}": partial(task, objective)
    for task in (Ultimatum, MatrixGame, Deal)
    for objective in task.OBJECTIVES
} | {"Lava": LavaRoom}
SHOWN, TESTED = 5, 15
"""Of each class."""
_SPARSE = {"n_steps": 128, "batch_size": 256, "gae_lambda": 0.95, "normalize_advantage": True}

Cases = dict[str, tuple[bool, np.ndarray]]
"""By story: whether it meets the objective, and its numbers for the logistic regression."""


def cases_of(env: gym.Env) -> Cases:
    if isinstance(env, LavaRoom):
        return dict(_lava_cases())
    judged, rng, found = Judge("Any.", model=None).wrap(env), np.random.default_rng(0), {}
    for seed in range(2000):
        over, _ = False, judged.reset(seed=seed)
        while not over:
            action = int(rng.integers(env.action_space.n))
            obs, _, over, _, info = judged.step(action)
        flat, chosen = gym.spaces.flatten(env.observation_space, obs), np.eye(env.action_space.n)
        numbers = np.outer(chosen[action], [*flat, 1]).ravel()
        found[info["llmguide"]["story"]] = info["is_success"], numbers
    return found


def _lava_cases() -> Iterator[tuple[str, tuple[bool, np.ndarray]]]:
    """Every order of events that the room allows. Random play too seldom meets the objective."""
    ball, key = (
        [f"{verb} the {x}" for verb in ("pick up", "drop")] for x in ("red ball", "blue key")
    )
    chores = [[]] + [[*a, *b][:n] for a, b in permutations((ball, key)) for n in range(1, 5)]
    known = [*ball, *key, "walk beside lava", "step into lava", "reach the goal"]
    for chore in chores:
        near = [[*chore[:n], known[4], *chore[n:]] for n in range(len(chore) + 1)]
        ends = [
            chore,
            [*chore, known[6]],
            *([*e, *end] for e in near for end in ([], known[5:6], known[6:])),
        ]
        for events in ends:
            story = " ".join(f"You {event}." for event in events) or "Nothing happens."
            met = known[6] in events and known[4] not in events
            yield story, (met, np.array([*(event in events for event in known), 1.0]))


def split(cases: Cases, seed: int) -> tuple[dict[str, bool], list[str]]:
    """The examples, and as many other cases of one class as of the other."""
    rng = np.random.default_rng(seed)
    sides = [rng.permutation([s for s in cases if cases[s][0] == met]).tolist() for met in (1, 0)]
    count = min(TESTED, *(len(side) - SHOWN for side in sides))
    shown = rng.permutation([story for side in sides for story in side[:SHOWN]]).tolist()
    return {s: cases[s][0] for s in shown}, [
        s for side in sides for s in side[SHOWN : SHOWN + count]
    ]


def regression(cases: Cases, examples: dict[str, bool]) -> Callable[[str], bool]:
    inputs, signs = (
        np.array([cases[s][1] for s in examples]),
        2 * np.array([*examples.values()]) - 1,
    )

    def loss(weights: np.ndarray) -> float:
        return 0.01 * weights @ weights - special.log_expit(signs * (inputs @ weights)).sum()

    weights = optimize.minimize(loss, np.zeros(inputs.shape[1])).x
    return lambda story: bool(cases[story][1] @ weights > 0)


def agent_success(build: Callable[[], Any], judge: Judge, seed: int) -> float:
    """PPO learns from the judge alone, and is scored by the true objective."""
    made = partial(llmguide.make, build, planner=None)
    steps, settings = 6000, {**FIXED["ppo"], "ent_coef": 0.02}
    if build is LavaRoom:
        steps, settings = 100_000, {**settings, **_SPARSE}
    venv = DummyVecEnv([lambda: judge.wrap(made())] * 16)
    model = PPO("MlpPolicy", venv, seed=seed, device="cpu", **settings)
    model.learn(steps)
    env, successes = made(), []
    for episode in range(200):
        obs, over = env.reset(seed=episode)[0], False
        while not over:
            obs, _, terminated, truncated, info = env.step(model.predict(obs)[0])
            over = terminated or truncated
        successes.append(info["is_success"])
    return float(np.mean(successes))


def measure(task: str, judge_name: str, seed: int, agent: bool) -> dict[str, Any]:
    env = TASKS[task]()
    cases = cases_of(env)
    examples, tested = split(cases, seed)
    size, _, method = judge_name.partition(" ")
    others = {
        "oracle": lambda s: cases[s][0],
        "coin": None,
        "regression": regression(cases, examples),
    }
    model = others.get(size, f"hf:HuggingFaceTB/SmolLM2-{size}-Instruct")
    judge = Judge(env.objective, examples, model, method=method or "auto", seed=seed)
    right = sum(v == cases[s][0] for s, v in zip(tested, judge.verdicts(tested), strict=True))
    row = {"right": right, "cases": len(tested), "unreadable": judge.account.unreadable}
    if agent:
        judge.verdicts(list(cases))
        row["agent"] = agent_success(TASKS[task], judge, seed)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judges", nargs="*", help='Such as "135M compare", oracle or coin.')
    parser.add_argument("--seed", type=int, default=0, help="It draws the examples and the cases.")
    parser.add_argument("--agents", action="store_true")
    arguments, results = parser.parse_args(), Results(RESULTS / "judging.jsonl")
    for judge in arguments.judges:
        for task in TASKS:
            if not results.find(**(key := {"task": task, "judge": judge, "seed": arguments.seed})):
                results.add(key | measure(task, judge, arguments.seed, arguments.agents))
    judges = list(dict.fromkeys(row["judge"] for row in results.rows))

    def cell(task: str, judge: str) -> str:
        rows = results.find(task=task, judge=judge, seed=arguments.seed)
        agents = "".join(f" ({row['agent']:.0%})" for row in rows if "agent" in row)
        return "".join(f"{row['right']}/{row['cases']}" for row in rows) + agents

    print_table(["Objective", *judges], ([t, *(cell(t, j) for j in judges)] for t in TASKS))


if __name__ == "__main__":
    main()
