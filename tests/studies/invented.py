"""Invented studies of any shape, for tests of the report. Nothing is trained."""

from itertools import product

import numpy as np

from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from llmguide.training.recipes import RECIPES

COST = {"calls": 0, "prompt_tokens": 0, "completion_tokens": 0, "seconds": 0.0, "reused": 0}
VIEW = {"title": "T", "steps": 200_000, "eval_episodes": 50, "threshold": 0.9, "metric": "success"}
DOOR = "MiniGrid-DoorKey-8x8-v0"


def planning(**sources):
    return {"episodes": 9, "unplanned": 0, "sources": sources, "cost": COST, "examples": []}


def stalls(finished, *stalled, names=None):
    names = names or [f"goal {place + 1}" for place in range(len(stalled))]
    episodes = finished + sum(stalled)
    steps = [{"names": {n: episodes}, "stalled": s} for n, s in zip(names, stalled, strict=True)]
    return {"episodes": episodes, "finished": finished, "unplanned": 0, "steps": steps}


def tuned(arm, trials, algo="ppo", **more):
    entry = {"arm": arm, "algo": algo, "trials": trials, "pruned": 0, "failed": 0}
    entry |= {"runs": 3 * trials, "steps": 10_000 * trials, "seconds": 30.0 * trials}
    space = {"space": {"ent_coef": "0.001 to 0.1"}, "best": {"ent_coef": 0.0123456}}
    return entry | space | {"seeds": [100, 101, 102]} | more


def write_study(
    folder, arms=("plain", "guided"), envs=(DOOR,), algos=("ppo",), seeds=3, edit=None, **view
):
    """Each arm learns sooner than the one before. `edit(run, arm, seed)` may change a run."""
    store, index, rng, view = Store(folder), [], np.random.default_rng(0), VIEW | view
    steps = np.linspace(0, view["steps"], 11).round()
    with store.held():
        for env, algo, (rank, arm), seed in product(envs, algos, enumerate(arms), range(seeds)):
            middle = 0.85 * 0.3 ** (rank / max(len(arms) - 1, 1)) * rng.uniform(0.8, 1.2)
            curve = (1 / (1 + np.exp(16 * (middle - steps / view["steps"])))).round(2).tolist()
            settings = {"algo": algo, "planner": {"spec": "search" if rank else "none"}}
            settings |= {"options": {"shaping": "dense"}, "learner": {**RECIPES.get(algo, {})}}
            run = {
                "metrics": {"step": steps.tolist(), "success": curve, "return": curve},
                "times": (steps / steps[-1] * 40).tolist(),
                "seconds": 41.0,
                "success_from": "the level's mission",
                "held_out": True,
                "policy_invariant": True,
                "hidden_state": [],
                "settings": settings,
                "versions": {"llmguide": "0.1.0"},
                "hardware": {"cpu": "Z80", "cores": 2, "gpu": None},
                "planning": planning(search=9) if rank else None,
            }
            index.append({"env": env, "algo": algo, "arm": arm, "seed": seed})
            index[-1]["key"] = str(len(index))
            store.save(index[-1]["key"], (edit and edit(run, arm, seed)) or run)
        store.write_index({"baseline": arms[0], **view}, index)
    return Summary.of(store)
