"""Runs every GPU test, measures training on the GPU, and writes both to one file.

It needs llmguide's `test` extra and no network, and it stops within ten minutes. The exit status is
0 only if every test passed and every measurement was made as labelled.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

import llmguide
from benchmarks.common import print_table
from benchmarks.speed import ppo_settings
from llmguide.hardware import cpu_name
from llmguide.outputs import write_text
from llmguide.training.fast import graphs, learn_together
from tests.support.gpu import pretend_graphs

ROOT = Path(__file__).parents[1]
LEVEL, LEVELS = "MiniGrid-DoorKey-8x8-v0", 100  # So few, that making them takes no time.
TEST_SECONDS, ALL_SECONDS, TIMED_SECONDS = 330, 550, 5.0
UNTIMED_ROLLOUTS = 3  # They hold the captures, and the comparisons.
REHEARSAL = "A REHEARSAL ON THE CPU. No GPU was used, and no speed is given."


class Case(NamedTuple):
    policy: str
    device: str
    graphs: bool
    envs: int = 16
    seeds: int = 1


CASES = [
    case
    for policy in ("cnn", "mlp")
    for case in (
        Case(policy, "cpu", False),
        Case(policy, "cuda", False),
        Case(policy, "cuda", True),
        Case(policy, "cpu", False, envs=256),
        Case(policy, "cuda", True, envs=256),
        Case(policy, "cuda", True, seeds=16),
    )
]
REHEARSED = dict.fromkeys(case._replace(device="cpu", seeds=min(case.seeds, 2)) for case in CASES)


class Clock(BaseCallback):
    """Times whole rollouts with their updates, and then ends training.

    Args:
        seconds: The least time to measure.
        leader: The clock of another model in the batch, with which this one ends.
    """

    __module__ = "llmguide.benchmark"  # So the learner steps as it does under `train`'s callbacks.

    def __init__(self, seconds: float, leader: Clock | None = None) -> None:
        super().__init__()
        self._leader = leader or self
        self._seconds, self._marks = seconds, list[tuple[float, int]]()
        self.rate: float | None = None

    def _on_rollout_start(self) -> None:
        # An update ends by reading its losses, so the GPU has no work left here.
        self._marks.append((time.perf_counter(), self.model.num_timesteps))
        if len(timed := self._marks[UNTIMED_ROLLOUTS:]) > 1:
            (start, first), (end, last) = timed[0], timed[-1]
            if end - start >= self._seconds:
                self.rate = (last - first) / (end - start)

    def _on_step(self) -> bool:
        return self._leader.rate is None


def measure(case: Case, rehearse: bool) -> dict[str, Any]:
    """Guided PPO's steps a second, over all seeds, by the wall clock."""
    on_gpu = case.device == "cuda"
    with pytest.MonkeyPatch.context() as patch:
        if not case.graphs:
            patch.setattr(graphs, "supported", lambda device: False)
        elif rehearse:
            pretend_graphs(patch)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        runs = llmguide.train_seeds(
            LEVEL,
            "ppo",
            1,
            seeds=case.seeds,
            planner="search",
            levels=max(LEVELS, case.envs),
            policy=case.policy,
            device=case.device,
            n_envs=case.envs,
            settings=ppo_settings(case.envs) | ({"n_epochs": 1} if rehearse else {}),
        )
        models, clock = [run.model for run in runs], Clock(0 if rehearse else TIMED_SECONDS)
        if len(models) == 1:
            models[0].learn(10**12, clock)
        else:  # They move in step, so one clock serves all.
            others = [Clock(0, clock) for _ in models[1:]]
            learn_together(models, 10**12, [clock, *others])
        record = models[0].cuda_graphs
    assert clock.rate
    figures: dict[str, Any] = {}
    if not rehearse:
        figures["steps_a_second"] = round(clock.rate * len(models))
    if on_gpu:
        figures["gpu_megabytes"] = round(torch.cuda.max_memory_allocated() / 2**20)
    if case.graphs and not record["used"]:
        figures["error"] = f"It ran without graphs. {record['reason']}"
    return figures


def run_tests(rehearse: bool, seconds: float) -> dict[str, Any]:
    """Only files that ask for the `gpu` fixture are collected, since the rest take time to load."""
    asks = re.compile(r"def \w+\([^)]*\bgpu\b")
    files = [
        f for f in sorted(ROOT.glob("tests/**/test_*.py")) if asks.search(f.read_text("utf-8"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "tests.xml")
        command = [sys.executable, "-m", "pytest", "-m", "gpu", f"--junitxml={report}", *files]
        with subprocess.Popen(command + ["--rehearse-gpu"] * rehearse, cwd=ROOT) as tests:
            late = not _ends(tests, seconds)
            if late:
                tests.send_signal(signal.SIGINT)  # pytest then reports the tests that it has run.
                if not _ends(tests, 10):
                    tests.kill()
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    cases = [case for case in cases if case.get("name")]  # One that was stopped has none.
    others = {
        f"{case.get('classname')}.{case.get('name')}": f"{end.tag}: {end.get('message')}"
        for case in cases
        for end in case
        if end.tag in ("failure", "error", "skipped")
    }
    result = {"passed": len(cases) - len(others), "not_passed": others}
    if late:
        result["error"] = f"The tests did not end within {seconds:.0f} seconds."
    elif tests.returncode or others:
        result["error"] = f"Not every test passed. pytest's exit status was {tests.returncode}."
    return result


def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def machine(rehearse: bool) -> dict[str, Any]:
    packages = ("llmguide", "torch", "stable-baselines3", "numba", "transformers")
    return {
        "cpu": f"{cpu_name()}, {os.cpu_count()} cores",
        "gpu": None if rehearse else torch.cuda.get_device_name(),
        "cuda": None if rehearse else torch.version.cuda,
        "packages": {name: version(name) for name in packages},
    }


def main(argv: list[str] | None = None) -> int:
    end = time.monotonic() + ALL_SECONDS
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--results", type=Path, required=True, help="a new JSON file")
    parser.add_argument(
        "--rehearse", action="store_true", help="take every step on the CPU, and give no speed"
    )
    arguments = parser.parse_args(argv)
    path, rehearse = arguments.results, arguments.rehearse
    if not (rehearse or torch.cuda.is_available()):
        parser.error(
            f"There is no GPU: torch {torch.__version__} finds no CUDA device. Nothing was run. "
            "To try this command on the CPU, add --rehearse."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        parser.error(f"--results must be a new file. {path}: {error.strerror}.")
    os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}

    record: dict[str, Any] = {"rehearsal": REHEARSAL} if rehearse else {}
    record |= {"version": 1, "passed": False, "machine": machine(rehearse), "env": LEVEL}

    def save(**more: object) -> None:
        record.update(more)
        write_text(path, json.dumps(record, indent=2) + "\n")

    save()
    save(tests=run_tests(rehearse, TEST_SECONDS))
    rows: list[dict[str, Any]] = []
    with multiprocessing.get_context("spawn").Pool(1) as worker:  # It can be stopped on time.
        for case in REHEARSED if rehearse else CASES:
            try:
                left = max(end - time.monotonic(), 0)
                figures = worker.apply_async(measure, (case, rehearse)).get(left)
            except multiprocessing.TimeoutError:
                figures = {"error": "The ten minutes ran out."}
            except Exception as error:
                figures = {"error": f"{type(error).__name__}: {error}"}
            rows.append(case._asdict() | figures)
            save(speed=rows)
    errors = [part["error"] for part in (record["tests"], *rows) if "error" in part]
    save(passed=not errors, seconds=round(time.monotonic() - end + ALL_SECONDS))

    if not rehearse:
        columns = [*Case._fields, "steps_a_second", "gpu_megabytes", "error"]
        print_table(columns, ([row.get(name, "") for name in columns] for row in rows))
    print(*dict.fromkeys(errors), *[REHEARSAL] * rehearse, sep="\n")
    print(f"{'Failed' if errors else 'Passed'}. The results are in {path}.")
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())
