"""Checks that a change leaves seeded training curves exactly as they were.

    python -m benchmarks.same_curves COMMIT_OR_FOLDER [WORD ...] [--speed]

It makes a few short runs with that code and with the working tree, one process for each side,
and exits with 1 if any differ. Words choose the cases whose names hold one of them. Curves
repeat only on one kind of CPU with the same packages, so both sides run afresh each time.

`--speed` times longer runs by CPU time, taking turns between the two sides.

The cases use public names only, so that they run on any release.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym

import llmguide

ROOT = Path(__file__).parents[1]
DOOR_KEY, CRAFTER = "MiniGrid-DoorKey-5x5-v0", "llmguide/CrafterSymbolic-v0"
TEXT_ALGOS = (
    *("bc", "filtered_bc", "mc", "ilql", "online_filtered_bc", "ppo"),
    *("mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf"),
)
TEXT = {"data": 20, "pretrain": 5, "rollouts": 8, "batch_size": 16, "comparisons": 20}
ROUNDS = 3

Curves = dict[str, Any]


def digest(model: Any) -> str:
    """Of a network's weights, which tell runs apart before their curves do."""
    weights = model.policy.state_dict().values() if hasattr(model, "policy") else ()
    return hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights)).hexdigest()


def trained(env: str, algo: str, steps: int, **options: Any) -> Curves:
    run = llmguide.train(env, algo, steps, **{"planner": "search", "seed": 1, **options})
    log = run.episodes
    return {
        "episodes": [list(map(float, each)) for each in (log.steps, log.returns, log.successes)],
        "weights": digest(run.model),
        "evaluation": run.evaluate(2),
    }


def from_rollouts(algo: str, steps: int) -> Curves:
    from llmguide.abstractions import FromRollouts

    route = FromRollouts(["position", "velocity"])
    return trained("MountainCarContinuous-v0", algo, steps, abstraction=route, n_envs=4)


def own_script(algo: str, vector: bool, steps: int) -> Curves:
    if vector:
        env = llmguide.make_vec(DOOR_KEY, planner="search", seed=1)
    else:
        env = llmguide.wrap(gym.make("Taxi-v4"), "search")
    model = getattr(llmguide, algo)("MlpPolicy", env, seed=1).learn(steps)
    model.learn(steps // 4)
    return {"episodes": [float(e["r"]) for e in model.ep_info_buffer], "weights": digest(model)}


def studied(**study: Any) -> Curves:
    with tempfile.TemporaryDirectory() as out:
        if problems := llmguide.study({"seeds": [1], **study}, out, workers=1).problems:
            raise RuntimeError(problems[0]["error"])
        curves: Curves = {}
        for row in csv.DictReader(Path(out, "curves.csv").read_text("utf-8").splitlines()):
            curves.setdefault(f"{row['algo']}, {row['arm']}", []).append(row)
        return curves


class Parrot:
    """A chat model whose replies depend on all of the prompt."""

    name, can_score = "parrot", False

    def complete(self, messages: Any, *, max_tokens: int) -> Any:
        way = hashlib.sha256(json.dumps(messages).encode()).digest()[0] % 4
        return llmguide.core.Completion("move " + ("up", "down", "left", "right")[way])

    def score(self, prompt: str, options: Any) -> Any:
        raise NotImplementedError


def text_learner(env: str, algo: str, steps: int, **settings: Any) -> Curves:
    import torch

    from llmguide.text import Learner

    learner = Learner(f"llmguide/{env}-v0", algo, seed=1, **{**TEXT, **settings})
    learner.learn(steps)
    found: Curves = {"evaluation": learner.evaluate(4)}
    if algo != "prompted":
        with tempfile.TemporaryDirectory() as folder:
            learner.save(folder)
            weights = torch.load(Path(folder, "checkpoint.pt"), "cpu")["weights"]
        found["weights"] = [float(each.double().sum()) for each in weights.values()]
    return found


CASES: dict[str, Callable[[], Curves]] = {
    "grid ppo": partial(trained, DOOR_KEY, "ppo", 6000, slip=0.1),
    "grid a2c": partial(trained, DOOR_KEY, "a2c", 6000, slip=0.1),
    "grid q": partial(trained, DOOR_KEY, "q", 4000),
    "grid unguided": partial(trained, DOOR_KEY, "ppo", 6000, planner=None),
    "grid uncompiled": partial(trained, DOOR_KEY, "ppo", 2000, compiled=False, n_envs=4),
    "grid cnn": partial(trained, "BabyAI-GoToLocal-v0", "ppo", 1500, policy="cnn"),
    "grid signal": partial(trained, DOOR_KEY, "ppo", 4000, subgoal_obs=True, view="full", frames=2),
    "grid medic": partial(trained, DOOR_KEY, "a2c", 4000, shaping="medic"),
    "grid imitation": partial(trained, DOOR_KEY, "ppo", 4000, shaping="none", imitation=1.0),
    "grid count_bonus": partial(trained, DOOR_KEY, "ppo", 4000, planner=None, count_bonus=0.01),
    "crafter ppo": partial(trained, CRAFTER, "ppo", 4000, subgoal_obs=True),
    "crafter a2c": partial(trained, CRAFTER, "a2c", 2000, goal="collect_wood"),
    "crafter uncompiled": partial(trained, CRAFTER, "ppo", 1000, compiled=False, n_envs=4),
    "table ppo": partial(trained, "Taxi-v4", "ppo", 4000),
    "table a2c": partial(trained, "FrozenLake-v1", "a2c", 2000),
    "table q": partial(trained, "Taxi-v4", "q", 8000),
    "pddl ppo": partial(trained, "llmguide/Mario-v0", "ppo", 4000, n_envs=4),
    "pddl q": partial(trained, "llmguide/Household-v0", "q", 6000, n_envs=2),
    "continuous ppo": partial(from_rollouts, "ppo", 16_000),
    "script PPO": partial(own_script, "PPO", False, 2000),
    "script A2C": partial(own_script, "A2C", True, 4000),
    "study": partial(
        studied,
        envs=[DOOR_KEY],
        algos=["ppo", "q"],
        **{"steps": 4000, "evaluations": 2, "eval_episodes": 10, "slip": 0.1},
        arms={
            "unguided": {"planner": "none"},
            "guided": {"planner": "search", "ppo": {"n_steps": 16, "gamma": 0.95}},
            "judge": {"role": {"name": "judge", "objective": "Win.", "model": "none"}},
        },
    ),
    "text study": partial(
        studied,
        envs=["llmguide/Wordle-v0"],
        algos=TEXT_ALGOS,
        **{"steps": 16, "evaluations": 2, "eval_episodes": 20, **TEXT},
        arms={"frozen": {}},
    ),
    **{f"text {algo}": partial(text_learner, "Wordle", algo, 16) for algo in TEXT_ALGOS},
    "text shaped": partial(text_learner, "TextNav", "ppo", 16, planner="search"),
    "text tokens": partial(text_learner, "CarDealer", "ilql", 2, mode="tokens", batch_size=4),
    "text prompted": partial(text_learner, "Maze", "prompted", 0, model=Parrot()),
}
TIMED: dict[str, Callable[[], Curves]] = {
    "grid ppo": partial(trained, "MiniGrid-DoorKey-8x8-v0", "ppo", 100_000, slip=0.1),
    "grid a2c": partial(trained, "MiniGrid-DoorKey-8x8-v0", "a2c", 100_000, slip=0.1),
    "grid uncompiled": partial(trained, DOOR_KEY, "ppo", 10_000, compiled=False),
    "grid cnn": partial(trained, "BabyAI-GoToLocal-v0", "ppo", 10_000, policy="cnn"),
    "crafter ppo": partial(trained, CRAFTER, "ppo", 30_000, subgoal_obs=True),
    "table ppo": partial(trained, "Taxi-v4", "ppo", 40_000),
    "table q": partial(trained, "Taxi-v4", "q", 40_000),
    "continuous ppo": partial(from_rollouts, "ppo", 30_000),
    "script PPO": partial(own_script, "PPO", False, 10_000),
    "text ilql": partial(text_learner, "Wordle", "ilql", 200),
}


def serve(cases: dict[str, Callable[[], Curves]]) -> None:
    """One side: runs the case that each line of stdin names, and answers with a line of JSON."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if not Path(llmguide.__file__).is_relative_to(os.environ["PYTHONPATH"]):
        sys.exit(f"{os.environ['PYTHONPATH']} has no llmguide. Name a checkout or a commit.")
    for line in sys.stdin:
        start = time.process_time()
        try:
            answer = {"curves": cases[line.strip()]()}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps({**answer, "seconds": time.process_time() - start}), file=answers)


@contextmanager
def side(folder: Path, speed: bool) -> Iterator[Callable[[str], dict[str, Any]]]:
    """A function that runs a case with the llmguide in `folder`."""
    env = {**os.environ, "PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", __file__, "-", *["--speed"] * speed]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as child:

        def run(name: str) -> dict[str, Any]:
            print(name, file=child.stdin, flush=True)
            return json.loads(child.stdout.readline() or sys.exit(f"The run in {folder} died."))

        yield run


def checkout(other: str, scratch: str) -> Path:
    if Path(other).is_dir():
        return Path(other).resolve()
    archive = subprocess.run(["git", "archive", other], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"{other} is neither a folder nor a commit.")
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return Path(scratch)


def verdict(then: dict[str, Any], now: dict[str, Any]) -> str:
    for label, answer in (("the other code", then), ("the working tree", now)):
        if "error" in answer:
            return f"FAILS in {label}: {answer['error']}"
    old, new = then["curves"], now["curves"]
    changed = [part for part in {**old, **new} if old.get(part) != new.get(part)]
    return f"DIFFERS in {'; '.join(changed)}" if changed else "same"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("other", help="a commit, or the folder of a checkout")
    parser.add_argument("words", nargs="*", help="run only the cases that hold one of these")
    parser.add_argument("--speed", action="store_true", help="compare CPU times of longer runs")
    given = parser.parse_args()
    cases = TIMED if given.speed else CASES
    if given.other == "-":
        return serve(cases)
    names = [name for name in cases if any(word in name for word in given.words or [""])]
    if not names:
        parser.error(f"No case matches. They are: {', '.join(cases)}.")
    failed = False
    with ExitStack() as stack:
        other = checkout(given.other, stack.enter_context(tempfile.TemporaryDirectory()))
        sides = [stack.enter_context(side(folder, given.speed)) for folder in (other, ROOT)]
        for name in names:
            line = verdict(*(run(name) for run in sides))  # For timing, this is the warm-up.
            if given.speed and not line.startswith("FAILS"):
                rounds = [[run(name)["seconds"] for run in sides] for _ in range(ROUNDS)]
                then, now = map(median, zip(*rounds, strict=True))
                line = f"{then:6.2f} s before, {now:6.2f} s now, {now / then:.2f} times as long"
            failed |= line.startswith(("FAILS", "DIFFERS"))
            print(f"{name:26}{line}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
