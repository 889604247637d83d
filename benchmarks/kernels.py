"""What each hand-written part of the compiled learner gains, end to end.

Each part is swapped in turn for the simplest code that could replace it. Whole calls of `train`
are timed by CPU time on one thread, and the variants take turns, so that a busy machine slows all
alike. A cell is the time with the replacement over the time without: the median, and the range.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median
from types import FunctionType, ModuleType, SimpleNamespace
from unittest import mock

import numba
import numpy as np

import llmguide
from benchmarks.common import FIXED, RESULTS, Results, print_table
from llmguide.training.fast import layers, learner, mlp_engine, mlp_kernels
from llmguide.training.fast.layers import _matrix, _tanh
from llmguide.training.fast.torch_engine import TorchEngine

ENVS = ("MiniGrid-DoorKey-8x8-v0", "llmguide/CrafterSymbolic-v0", "Taxi-v4")
WARM_UP_STEPS = 2000
Variants = Mapping[str, Callable[[], AbstractContextManager[object]]]
jit = numba.njit(error_model="numpy")


def rebuilt(module: ModuleType, **replacements: object) -> SimpleNamespace:
    """A copy of `module`, whose kernels call `replacements` in place of what has their names."""
    names = dict(vars(module))
    for name, value in vars(module).items():
        if hasattr(value, "py_func") and value.__module__ == module.__name__:
            names[name] = jit(FunctionType(value.py_func.__code__, names))
    names.update(replacements)
    return SimpleNamespace(**names)


class DenseRows:
    """`SparseRows` as an ordinary matrix."""

    def __init__(self, height: int, width: int) -> None:
        self.arrays = np.zeros((height, width), np.float32)

    def write(self, first: int, rows: np.ndarray) -> np.ndarray:
        self.arrays[first : first + len(rows)] = rows
        return self.arrays

    def used_columns(self) -> np.ndarray:
        return np.ones(self.arrays.shape[1], bool)


@jit
def dense_forward(weights, table, relu, rows, picks):
    """`layers.forward` for tanh, with a matrix product in every layer. The inputs come first."""
    inputs = np.empty((len(picks), rows.shape[1]), np.float32)
    for n, pick in enumerate(picks):
        for j in range(rows.shape[1]):
            inputs[n, j] = rows[pick, j]
    outputs = [inputs]
    for i in range(len(table)):
        matrix = _matrix(weights, table, i)
        out = outputs[i] @ matrix[:-1]
        for n in range(len(out)):
            for j in range(out.shape[1]):
                out[n, j] += matrix[-1, j]
        if i < len(table) - 1:
            hidden = out.reshape(-1)
            for j in range(len(hidden)):
                hidden[j] = _tanh(hidden[j])
        outputs.append(out)
    return outputs


@jit
def dense_backward(weights, table, relu, rows, picks, outputs, delta, gradient):
    for i in range(len(table) - 1, -1, -1):
        change, inputs = _matrix(gradient, table, i), outputs[i]
        for n in range(len(delta)):
            for j in range(delta.shape[1]):
                change[-1, j] += delta[n, j]
        np.dot(inputs.T, delta, change[:-1])
        if i > 0:
            delta = delta @ _matrix(weights, table, i)[:-1].T
            for n in range(len(delta)):
                for j in range(delta.shape[1]):
                    delta[n, j] *= np.float32(1) - inputs[n, j] * inputs[n, j]


def replacements() -> Variants:
    dense = rebuilt(mlp_kernels, forward=dense_forward, backward=dense_backward)
    library_tanh = rebuilt(mlp_kernels, forward=rebuilt(layers, _tanh=np.tanh).forward)
    return {
        "torch's autograd": lambda: mock.patch.object(learner, "MlpEngine", TorchEngine),
        "A dense first layer": lambda: mock.patch.multiple(
            mlp_engine, mlp_kernels=dense, SparseRows=DenseRows
        ),
        "The library's tanh": lambda: mock.patch.object(mlp_engine, "mlp_kernels", library_tanh),
    }


def one_round(variants: Variants, env: str, algo: str, steps: int, seed: int) -> dict[str, float]:
    seconds, settings = {}, FIXED[algo] | {"adapt": False}
    for name, swapped in {"llmguide": nullcontext, **variants}.items():
        with swapped():
            start = time.process_time()
            llmguide.train(env, algo, steps, planner="search", seed=seed, settings=settings)
            seconds[name] = round(time.process_time() - start, 3)
    return seconds


def compare(variants: Variants, results: Results, steps: int, rounds: int) -> None:
    one_round(variants, ENVS[0], "ppo", WARM_UP_STEPS, 0)
    rows = []
    for env in ENVS:
        one_round({}, env, "ppo", WARM_UP_STEPS, 0)
        for algo in ("ppo", "a2c"):
            key = {"env": env, "algo": algo, "steps": steps}
            for seed in range(len(results.find(**key)), rounds):
                seconds = one_round(variants, env, algo, steps, seed)
                results.add({**key, "seed": seed, "seconds": seconds})
            times = [row["seconds"] for row in results.find(**key)]
            ratios = [[each[name] / each["llmguide"] for each in times] for name in variants]
            cells = [f"{median(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in ratios]
            rows.append([env, algo.upper(), *cells])
    print_table(["Env", "Learner", *variants], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "kernels.jsonl")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("The sides must have one thread each. Set OMP_NUM_THREADS=1.")
    compare(replacements(), Results(arguments.results), arguments.steps, arguments.rounds)


if __name__ == "__main__":
    main()
