"""A way to learn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import key_among, unknown
from llmguide.core import EnvSource, InputError, Record
from llmguide.models.stored import Stored
from llmguide.options import Options, fields_of
from llmguide.planners.options import PlannerOptions
from llmguide.training.curve import Curve
from llmguide.training.run import Evaluation, Run
from llmguide.training.search_spaces import Space
from llmguide.training.spec import Role, RunOptions, RunSpec


class Algorithm(ABC):
    """`train`, the commands and studies know a learner only by this. It holds no run's state.

    Most new ones subclass `VectorAlgorithm`, which has all but the model. Its module should import
    nothing slow at the top, as `llmguide --help` reads its options.

    Attributes:
        name: Its key in the registry.
        options: Its own options.
        env_options: Those of the env that it takes.
        study_defaults: Keys of a study that have another default with it.
        metrics: What its evaluations can give.
        axis: What its steps are, if they are not env steps.
        takes_role: Whether `train` or an arm can give it a role.
        trains_together: Whether `learn` takes several seeds as one batch on a GPU.
        packages: Those whose versions a result records.
        space: Where `llmguide tune` looks for its options and settings by default.
    """

    options: ClassVar[type[Options]]
    env_options: ClassVar[type[Options]] = Options
    study_defaults: ClassVar[Mapping[str, object]] = {}
    metrics: ClassVar[tuple[str, ...]] = ("success", "return")
    axis: ClassVar[str | None] = None
    takes_role: ClassVar[bool] = False
    trains_together: ClassVar[bool] = False
    packages: ClassVar[tuple[str, ...]] = ("llmguide", "gymnasium", "torch")
    space: Space = MappingProxyType({})

    def __init__(self, name: str) -> None:
        self.name = name

    def spec(
        self, env: EnvSource, given: Mapping[str, object], role: Role | None = None
    ) -> RunSpec:
        """A run's options, checked, from their names."""
        known = fields_of(RunOptions, self.env_options, self.options, PlannerOptions)
        for name in sorted(given.keys() - known):
            raise unknown("option", name, known)
        return RunSpec.of(
            {
                **RunOptions.among(given).given(),
                "algo": self.name,
                "env": env,
                "env_options": self.env_options.among(given),
                "planner_options": PlannerOptions.among(given),
                "own": self.own_options(given),
                "role": role,
            }
        )

    def own_options(self, given: Mapping[str, object]) -> Options:
        """Its share of `given`, with any default that depends on the rest filled in."""
        return self.options.among(given)

    @abstractmethod
    def check(self, spec: RunSpec) -> None:
        """Raise `InputError` if the options do not go together. It trains and loads nothing."""

    @abstractmethod
    def build(self, spec: RunSpec) -> Run:
        """A run that has not started. It raises `InputError` for spaces that it cannot take."""

    @abstractmethod
    def learn(
        self, runs: Sequence[Run], curves: Sequence[Curve] = (), progress: bool = False
    ) -> None:
        """Train each run to its `steps`, and keep its curve up to date, if there are curves.

        Between two rounds of learning, it calls the run's `pause`. Its scalars go to the `sink`.
        """

    @abstractmethod
    def steps_taken(self, run: Run) -> int: ...

    @abstractmethod
    def evaluate(self, run: Run, episodes: int, deterministic: bool) -> Evaluation:
        """Its `metrics`, by the task's own reward."""

    @abstractmethod
    def save(self, run: Run, folder: Path) -> None:
        """Write the model into `folder`, whole or not at all."""

    @abstractmethod
    def load(self, run: Run, folder: Path) -> None:
        """Give a run that was built from the same spec the model that `save` wrote."""

    def learned(self, run: Run) -> Record:
        """For run.json: what the run has learned beside its model, as plain values."""
        return {}

    def encoding(self, run: Run) -> Record:
        """For run.json: how the env's own observations become the model's input."""
        return {"refused": f"its algorithm, {self.name}, has no way to export"}

    def export(self, run: Run, folder: Path) -> None:
        """Write the policy in a form that needs no llmguide."""
        raise InputError(f"{self.name} has no way to export. Give its class an export method.")

    def save_state(self, run: Run, folder: Path) -> None:  # noqa: B027
        """At a pause: write what a checkpoint needs beside what `save` writes."""

    def load_state(self, run: Run, folder: Path, same_release: bool) -> str:
        """After `load`: take that up. Gives why the run may not go on exactly as it would have."""
        return "its algorithm restores the model alone"

    def why_not_continued(self, spec: RunSpec) -> str:
        """Why a longer run does not begin as this one does. It is empty if it does."""
        return "its algorithm does not say whether its schedules depend on steps"

    def saved_size(self, spec: RunSpec) -> int | None:
        """About how many bytes a finished run takes, if that can be told at once."""
        return None

    def own_method(self, spec: RunSpec) -> dict[str, str]:
        """The user's code that takes part in learning, by the option that names it."""
        return {"algo": self.name} if ":" in self.name else {}

    @abstractmethod
    def close(self, run: Run) -> None: ...

    # A study keeps a run's options as plain values, and a worker makes the spec again from them.

    @abstractmethod
    def stored(self, spec: RunSpec, env: gym.Env, folder: Path) -> Stored:
        """The "options" and the "learner" of a run's file. Paths are relative to `folder`."""

    @abstractmethod
    def restored(
        self, settings: Record, transcript: Path | None, replayed: bool
    ) -> dict[str, object]:
        """For `spec`: the options that `stored` gave, with any model's replies in `transcript`."""

    @abstractmethod
    def stored_defaults(self, settings: Record) -> dict[str, object]:
        """What `stored` gives where nothing is set. A run's key leaves it out."""

    @abstractmethod
    def network(self, settings: Record) -> str | None:
        """For the choice of a device: "mlp" for a small one, "cnn" for a large one, or None."""

    @abstractmethod
    def results(self, run: Run) -> dict[str, object]:
        """What it adds to the file of a finished run."""

    def check_metric(self, spec: RunSpec, env: gym.Env, metric: str) -> None:  # noqa: B027
        """Raise `InputError` if this run would lack one of its `metrics`."""


def algorithm_named(
    name: object, entries: Mapping[str, object] = registry.ALGORITHMS, noun: str = "algorithm"
) -> Algorithm:
    if isinstance(name, str) and ":" in name:
        return registry.load(registry.OWN_ALGORITHM)(name.strip())
    key = key_among(noun, name, entries)
    return registry.load(entries[key])(key)
