"""A small real study, invented results, and envs for workers to build by id."""

import json
import os
import time

import gymnasium as gym
from minigrid.envs import EmptyEnv

from llmguide.studies.store import Store

TINY = {
    "envs": ["MiniGrid-DoorKey-5x5-v0"],
    "seeds": 3,
    "steps": 6000,
    "evaluations": 3,
    "eval_episodes": 10,
    "slip": 0.1,
    "arms": {"unguided": {"planner": "none"}, "guided": {"planner": "search"}},
}


def as_toml(study):
    lines = [f"{key} = {json.dumps(value)}" for key, value in study.items() if key != "arms"]
    for name, arm in study["arms"].items():
        lines += [f"[arms.{json.dumps(name)}]", *(f"{k} = {json.dumps(v)}" for k, v in arm.items())]
    return "\n".join(lines)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*.json")}


def curves(folder):
    return (folder / "curves.csv").read_text()


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def invent(folder, template, arms, text="go to the goal"):
    """A study whose runs have the given success curves at steps 0, 50 and 100."""
    store, index = Store(folder), []
    example = {"situation": text, "exchange": [["model", text]], "plan": [text], "source": "model"}
    view = {"title": text, "steps": 100, "eval_episodes": 10, "threshold": 0.9, "metric": "success"}
    with store.held():
        for arm, runs in arms.items():
            for seed, curve in enumerate(runs):
                index.append({"env": "E", "algo": "ppo", "arm": arm, "seed": seed})
                index[-1]["key"] = str(len(index))
                metrics = {"step": [0, 50, 100], "success": curve, "return": curve}
                planning = {**template["planning"], "examples": [example]}
                result = {**template, "metrics": metrics, "planning": planning}
                store.save(index[-1]["key"], result if curve else {"error": text})
        store.write_index({**view, "baseline": next(iter(arms))}, index)


class Unsightly(EmptyEnv):
    def get_frame(self, *args, **kwargs):
        os._exit(9)


class Faulty(EmptyEnv):
    def __init__(self, fatal):
        super().__init__(size=5)
        self._fatal = fatal

    def step(self, action):
        if self._fatal:
            os._exit(9)
        raise RuntimeError("the floor gave way")


gym.register("Unsightly-v0", Unsightly, kwargs={"size": 5})
gym.register("Raising-v0", Faulty, kwargs={"fatal": False})
gym.register("Dying-v0", Faulty, kwargs={"fatal": True})
