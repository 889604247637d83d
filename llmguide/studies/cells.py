"""The runs that a study's settings stand for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import gymnasium as gym

from llmguide.core import InputError, LLMGuideError, Record
from llmguide.inputs import module_of
from llmguide.studies.arms import Arm
from llmguide.studies.options import StudyOptions
from llmguide.studies.success import SharedSuccess
from llmguide.studies.tasks import Task
from llmguide.training.algorithm import Algorithm
from llmguide.training.spec import RunSpec


@dataclass(frozen=True)
class Cell:
    """One run's place in the study, and the settings that decide its result.

    `row` is the study's learner, which is the run's `algorithm` unless its arm has its own.
    `replies` is the text of a transcript that its arm names, and `modules` are the user's that it
    names. `spec` lacks the seed and the steps.
    """

    arm: str
    row: str
    algorithm: Algorithm
    spec: RunSpec
    settings: Record
    replies: str
    modules: frozenset[str]

    @property
    def place(self) -> tuple[str, str, str, int]:
        return self.settings["env"], self.row, self.arm, self.settings["seed"]


@dataclass(frozen=True)
class Grid:
    """A study's envs, learners and arms, from which its runs are made while the envs are open."""

    envs: Mapping[str, gym.Env]
    algorithms: Sequence[Algorithm]
    arms: Mapping[str, Arm]
    successes: Mapping[str, SharedSuccess]
    metric: str

    def cells(
        self,
        place: tuple[str, Algorithm, str],
        schedule: Record,
        seeds: Iterable[int],
        over: Mapping[str, object] | None = None,
    ) -> list[Cell]:
        """Of one env, learner and arm. The values of `over` replace the arm's."""
        env_id, row, name = place
        env, arm = self.envs[env_id], self.arms[name]
        algorithm = arm.learner or row
        with located(f"arms.{name}"):
            spec, stored = arm.run(algorithm, env_id, env, self.successes[env_id].given, over)
        with located("metric"):
            algorithm.check_metric(spec, env, self.metric)
        modules = frozenset(module_of(each)[0].__name__ for each in stored.references)
        runs = ({"env": env_id, "algo": algorithm.name, "seed": seed, **schedule} for seed in seeds)
        return [
            Cell(name, row.name, algorithm, spec, run | stored.values, stored.replies, modules)
            for run in runs
        ]


@dataclass(frozen=True)
class Study:
    """`view` holds what only the report reads, so changing it repeats no run.

    `lost` has the place and the "error" of each run whose env exits before it can be checked.
    `table` is the file as it was written.
    """

    view: Record
    cells: list[Cell]
    options: StudyOptions
    folder: str
    lost: list[Record]
    grid: Grid
    table: Mapping[str, object]

    def task(self, key: str, cell: Cell) -> Task:
        own = cell.algorithm, cell.settings, cell.replies, self.folder, cell.modules
        return Task(key, *own, place=cell.place, checkpoint_every=self.options.checkpoint_every)


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except LLMGuideError as error:
        raise InputError(f"{place}: {error}") from None
