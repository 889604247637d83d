"""SayCan beside each of its factors, and LID on held-out goals."""

from __future__ import annotations

import argparse
import zlib
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.common import RESULTS, Results, print_table
from llmguide import Slip
from llmguide.models import DEFAULT_MODEL
from llmguide.roles import LID, SayCan
from llmguide.roles.skills import skills_of
from llmguide.roles.tasks import Kitchen

SAYCAN_ENVS: dict[str, Callable[[], gym.Env]] = {
    "Kitchen": Kitchen,
    "UnlockPickup": lambda: Slip(gym.make("BabyAI-UnlockPickup-v0"), 0.1),
    "PutNextLocal": lambda: Slip(gym.make("BabyAI-PutNextLocal-v0"), 0.1),
}
FACTORS = {
    "say": (DEFAULT_MODEL, None, 0),
    "can, learned": (None, "learned", 0),
    "can, critic": (None, "critic", 0),
    "product, learned": (DEFAULT_MODEL, "learned", 0),
    "product, critic": (DEFAULT_MODEL, "critic", 0),
    "product, critic, retries": (DEFAULT_MODEL, "critic", 2),
}
LID_ENVS: dict[str, Callable[[], gym.Env]] = {
    "Kitchen": lambda: Kitchen(slip=0),
    "PutNextLocalS6N4": lambda: gym.make("BabyAI-PutNextLocalS6N4-v0"),
}
EPISODES, LID_EPISODES, PLANS, PLAYED = 50, 30, 30, 20
Row = dict[str, Any]


def saycan(results: Results, first: int) -> Iterator[Row]:
    for env, build in SAYCAN_ENVS.items():
        for arm, (model, can, retries) in FACTORS.items():
            if not results.find(**(key := {"role": "saycan", "env": env, "arm": arm})):
                agent = SayCan(build(), model, can=can, retries=retries)
                if can == "learned":
                    agent.learn()
                won = sum(agent.play(first + seed).success for seed in range(EPISODES))
                yield key | {"successes": won, "questions": agent.account.questions}


def trained_on(goal: str) -> bool:
    """A quarter of the goals are held out, by a hash of their text."""
    return zlib.crc32(goal.encode()) % 4 != 0


def held_out_seeds(env: gym.Env) -> Iterator[int]:
    skills = skills_of(env, None, None, None)
    for seed in count():
        skills.reset(seed)
        if not trained_on(skills.situation().partition("You must ")[2].rstrip(".")):
            yield seed


def lid(results: Results, first: int) -> Iterator[Row]:
    for seed in range(first, first + 3):
        for env, build in LID_ENVS.items():
            for arm, rate in (("pretrained", 2e-4), ("random weights", 5e-4)):
                if not results.find(
                    **(key := {"role": "lid", "env": env, "arm": arm, "seed": seed})
                ):
                    options = {"pretrained": arm == "pretrained", "learning_rate": rate}
                    agent = LID(build(), goals=trained_on, max_skills=6, seed=seed, **options)
                    yield key | _rounds(agent, list(islice(held_out_seeds(build()), LID_EPISODES)))


def _rounds(agent: LID, seeds: list[int]) -> Row:
    agent.imitate(PLANS)
    agent.fit()
    row = {"examples": len(agent.examples), "plans": sum(agent.play(s).success for s in seeds)}
    agent.relabel(PLAYED)
    agent.fit(2)
    return row | {
        "all": len(agent.examples),
        "relabelled": sum(agent.play(s).success for s in seeds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="saycan, lid, or neither to print the tables.")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, results = parser.parse_args(), Results(RESULTS / "skills.jsonl")
    for part in arguments.parts:
        for row in {"saycan": saycan, "lid": lid}[part](results, arguments.first_seed):
            results.add(row)
    print_table(
        ["Env", *FACTORS],
        ([e, *(r["successes"] for r in results.find(role="saycan", env=e))] for e in SAYCAN_ENVS),
    )
    rows = []
    for env in LID_ENVS:
        for arm in ("pretrained", "random weights"):
            found = results.find(role="lid", env=env, arm=arm)
            rows.append(
                [env, arm, *(np.array([r[k] for r in found]) for k in ("plans", "relabelled"))]
            )
    print_table(["Env", "Start", "Plans", "And relabelled"], rows)


if __name__ == "__main__":
    main()
