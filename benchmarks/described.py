"""What FromDescription costs: the time that it adds to an env step, and the model's time."""

from __future__ import annotations

import argparse
import time

import gymnasium as gym
import numpy as np

import llmguide
from benchmarks.common import print_table
from llmguide.abstractions import FromDescription
from llmguide.models import DEFAULT_MODEL

N_ENVS, STEPS, EPISODE = 16, 160_000, 200


class Recipes(gym.Env):
    """Action i makes thing i. One in five is free, and each other uses up two earlier ones."""

    def __init__(self, size: int) -> None:
        rng = np.random.default_rng(0)
        self._inputs = [
            rng.choice(n, 2, False).tolist() if n % 5 and n > 1 else [] for n in range(size)
        ]
        self.observation_space = gym.spaces.Box(0, np.inf, (size,), np.float32)
        self.action_space = gym.spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        self._counts, self._steps = np.zeros(len(self._inputs), np.float32), 0
        return self._counts.copy(), {}

    def step(self, action):
        counts, inputs = self._counts, self._inputs[action]
        self._steps += 1
        if all(counts[each] for each in inputs):
            counts[action] += 1
            for each in inputs:
                counts[each] -= 1
        return counts.copy(), 0.0, False, self._steps == EPISODE, {"is_success": False}


def route_for(size: int) -> FromDescription:
    return FromDescription(f"Get part {size - 1}.", [f"part {n}" for n in range(size)])


def microseconds(size: int, planner: str | None) -> float:
    """For one env's step in random play. The goal never comes, so all of it is exploration."""
    venv = llmguide.make_vec(
        lambda: Recipes(size), N_ENVS, planner=planner, abstraction=route_for(size), seed=0
    )
    venv.reset()
    start = time.process_time()
    for actions in np.random.default_rng(0).integers(size, size=(STEPS // N_ENVS, N_ENVS)):
        venv.step_arrays(actions)
    return (time.process_time() - start) / STEPS * 1e6


def model_seconds(size: int, model: str) -> tuple[int, float]:
    planner = llmguide.make_planner(model, cache=False)
    env, start = (
        llmguide.wrap(Recipes(size), planner, abstraction=route_for(size)),
        time.perf_counter(),
    )
    env.reset()
    return env.planning.cost.calls, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 100, 1000])
    parser.add_argument("--model", default=DEFAULT_MODEL, help='or "none"')
    arguments, rows = parser.parse_args(), []
    microseconds(5, "search")  # The kernels load.
    for size in arguments.sizes:
        added = microseconds(size, "search") - microseconds(size, None)
        calls, seconds = (
            (0, 0.0) if arguments.model == "none" else model_seconds(size, arguments.model)
        )
        rows.append([str(size), f"{added:.0f}", str(calls), f"{seconds:.0f}"])
    print_table(["Variables", "Microseconds added to a step", "Model calls", "Model seconds"], rows)


if __name__ == "__main__":
    main()
