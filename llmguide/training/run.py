"""What training leaves: the model, its episodes, and the account of its plans."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from llmguide import registry
from llmguide.arguments import whole
from llmguide.core import NotebookDisplay, Record
from llmguide.models.scope import models_used
from llmguide.outputs import (
    has_mark,
    not_ours,
    replacing,
    replacing_together,
    writable_folder,
    write_text,
)
from llmguide.planners.guide import PlanningStats
from llmguide.training.curve import Curve
from llmguide.training.episodes import Episodes
from llmguide.training.spec import METHOD, RunSpec

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

    from llmguide.abstractions import LearnedGraph

FORMAT_VERSION = 1
MODEL_FILE, EPISODES_FILE, SUMMARY_FILE = FILES = ("model.zip", "episodes.csv", "run.json")
MAX_EPISODES = 4096
UNSAVABLE = (AttributeError, NotImplementedError, TypeError, pickle.PicklingError)
"""What saving raises for a user's model that holds something which cannot be stored."""

Model = Any
"""Whatever an algorithm builds."""

Evaluation = Mapping[str, Any]
"""The mean of each metric, which is None for a success that is unknown."""

Sink = Callable[[int, dict[str, float]], None]
"""It takes a step, and the scalars of that step by name."""

_version = cache(version)


def graph_record(reason: str | None, replays: int = 0) -> Record:
    """What a run says of CUDA graphs. A `reason` says why some or all of it went without them."""
    return {"used": reason is None, "reason": reason, "replays": replays}


class ModelKeeper(Protocol):
    """The part of an `Algorithm` that a run calls back."""

    @property
    def packages(self) -> tuple[str, ...]: ...

    def steps_taken(self, run: Run) -> int: ...

    def evaluate(self, run: Run, episodes: int, deterministic: bool) -> Evaluation: ...

    def learn(
        self, runs: Sequence[Run], curves: Sequence[Curve] = (), progress: bool = False
    ) -> None: ...

    def learned(self, run: Run) -> Record: ...

    def encoding(self, run: Run) -> Record: ...

    def save(self, run: Run, folder: Path) -> None: ...

    def export(self, run: Run, folder: Path) -> None: ...


@dataclass
class Run(NotebookDisplay):
    """What `train` returns.

    Attributes:
        model: An SB3 model, or a `TabularQ`.
        episodes: The task's own result of each training episode.
        planning: As in `ShapedEnv`, or None with no planner.
        settings: All that it was trained with.
        spec: Those options as objects.
        algorithm: What built it.
        callbacks: Those that it trains under.
        seconds: The wall time of training.
        models: For each language model that it used, the revision or the server's name for it.
        resumed: For each checkpoint that it went on from: its `step`, the `steps` of the run that
            made it, and why the rest may be `inexact`, which is empty where it is exact.
        complete: False if it ended early.
    """

    model: Model
    settings: Record
    planning: PlanningStats | None
    spec: RunSpec = field(repr=False)
    algorithm: ModelKeeper = field(repr=False)
    acting_envs: Any = field(init=False, repr=False)
    callbacks: list[BaseCallback] = field(default_factory=list, repr=False)
    episodes: Episodes = field(default_factory=Episodes)
    seconds: float = 0.0
    models: dict[str, Record] = field(default_factory=models_used)
    resumed: list[Record] = field(default_factory=list)
    pauses: list[Callable[[], None]] = field(default_factory=list, init=False, repr=False)
    """What its algorithm calls through `pause`, as to write a checkpoint."""
    sink: Sink | None = field(default=None, init=False, repr=False)
    """Where its scalars go while it learns."""
    reseed: Callable[[], None] | None = field(default=None, init=False, repr=False)
    """After a checkpoint, it sets the random generators in place of the seed."""

    @property
    def complete(self) -> bool:
        return self.algorithm.steps_taken(self) >= self.spec.steps

    @property
    def graph(self) -> LearnedGraph | None:
        """What `FromDescription` has learned so far, or None for a run without it."""
        venv = self.model.get_env() if self.planning and hasattr(self.model, "get_env") else None
        return getattr(getattr(venv, "abstraction", None), "graph", None)

    def evaluate(self, episodes: int = 100, *, deterministic: bool = False) -> Evaluation:
        """The mean "return" and "success" in the real env. "success" is None where it is unknown.

        Training never met the layouts of the first `settings["held_out"]` episodes, which may be 0.

        Args:
            episodes: How many to play, up to 4,096. Their seeds count up from 0.
            deterministic: Take the likeliest action. By default actions are sampled, since a greedy
                policy with no memory can walk in circles.
        """
        count = whole("episodes", episodes, 1, MAX_EPISODES)
        return self.algorithm.evaluate(self, count, deterministic)

    def learn(self, steps: int, *, progress: bool = False) -> None:
        """Train on, and add to `episodes`. The discount stays at γ if it has got there.

        Args:
            steps: How many more to take.
            progress: Show a progress bar, in a terminal or a notebook.
        """
        total = self.algorithm.steps_taken(self) + whole("steps", steps, 1, 10**12)
        self.spec, self.settings["steps"] = self.spec.model_copy(update={"steps": total}), total
        self.algorithm.learn([self], progress=progress)

    def record(self, *, episodes: int = 1, seed: int = 0, max_steps: int = 300) -> Any:
        """What `llmguide.record` gives for this policy, in an env like the one that it learned in.

        Args:
            episodes: How many to play, up to 20.
            seed: Of the first episode. The others count up from it.
            max_steps: After this many steps, up to 2,000, an episode is cut short.
        """
        record = registry.load(registry.RECORDER)
        return record(self, {}, episodes=episodes, seed=seed, max_steps=max_steps)

    def pause(self) -> None:
        """Its algorithm calls this between two rounds of learning."""
        for each in self.pauses:
            each()

    def summary(self) -> Record:
        """The contents of run.json, but for the `encoding` and what is `learned`."""
        planning = self.planning and {**vars(self.planning), "cost": asdict(self.planning.cost)}
        log, account = self.episodes, getattr(self.spec.role, "account", None)
        last = {
            "return": float(log.curve()[-1]) if len(log) else None,
            "success": float(log.curve("success")[-1]) if len(log) and log.success_from else None,
        }
        return {
            "format": "llmguide-run",
            "version": FORMAT_VERSION,
            "method": METHOD,
            "complete": self.complete,
            "settings": self.settings,
            "steps": self.algorithm.steps_taken(self),
            "episodes": len(self.episodes),
            "last_100_episodes": last,
            "success_from": log.success_from,
            "seconds": round(self.seconds, 3),
            "planning": planning,
            "role": account and asdict(account),
            "cuda_graphs": getattr(self.model, "cuda_graphs", None)
            or graph_record("This learner does not use them."),
            "models": self.models,
            "resumed": self.resumed,
            "versions": {name: _version(name) for name in self.algorithm.packages},
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.zip, episodes.csv and run.json. They replace an older run's, all or none.

        The folder's other files stay. A file of one of those names that is no run's is refused.

        Args:
            folder: It is made if need be.
        """
        holds_run(place := writable_folder(folder))
        with replacing_together(place, SUMMARY_FILE) as stage:
            write_run(self, stage)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the policy with its encoding, as a folder that needs only NumPy and ONNX Runtime.

        Its policy.py has a class `Policy`, whose `act` takes the env's own observations.

        Args:
            folder: It is made if need be. Only an earlier export's files are ever replaced.
        """
        self.algorithm.export(self, Path(folder).expanduser())


def write_run(run: Run, folder: Path, encoded: bool = True) -> None:
    """Its files, into an empty folder. To tell the encoding, an env may have to be built."""
    run.algorithm.save(run, folder)
    with replacing(folder / EPISODES_FILE) as path:
        run.episodes.write(path)
    more = {"encoding": run.algorithm.encoding(run)} if encoded else {}
    record = plain({**run.summary(), "learned": run.algorithm.learned(run), **more})
    write_text(folder / SUMMARY_FILE, json.dumps(record, indent=2) + "\n")


def plain(record: Record) -> Record:
    """As JSON holds it. Any other object stands as the name of its class."""
    return json.loads(json.dumps(record, default=lambda value: f"<{type(value).__name__}>"))


def holds_run(folder: Path) -> bool:
    """Whether a run is saved there. It raises `InputError` if other files have a run's names."""
    if has_mark(folder / SUMMARY_FILE, b'"llmguide-run"'):
        return True
    for name in (name for name in FILES if (folder / name).exists()):
        raise not_ours(folder / name)
    return False
