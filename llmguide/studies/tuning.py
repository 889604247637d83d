"""`tune`, which gives every arm of a study the same search for its settings."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import count, islice, product
from pathlib import Path
from statistics import fmean

import optuna

from llmguide.abstractions.episodes import FIRST_TRAINING_SEED
from llmguide.arguments import whole
from llmguide.core import InputError, LLMGuideError, Record
from llmguide.ledger import Ledger
from llmguide.studies import stats
from llmguide.studies.cells import Cell, Study, located
from llmguide.studies.dispatch import Dispatcher, Jobs
from llmguide.studies.exits import exiting
from llmguide.studies.keys import key_of
from llmguide.studies.options import MAX_RUNS, Schedule
from llmguide.studies.processes import warm_up
from llmguide.studies.ranges import space_of
from llmguide.studies.resuming import Starts
from llmguide.studies.runner import Folder
from llmguide.studies.spec import Source, opened
from llmguide.studies.store import TUNING_FILES, Store
from llmguide.studies.tasks import Task
from llmguide.studies.trials import Search, Trial
from llmguide.studies.tuned import digest_of
from llmguide.studies.tuned_file import study_table, write_tuned
from llmguide.studies.watching import Watch, remark
from llmguide.user_code import CodeNow, own_imports

TRIALS, FIRST_SEED = 20, 1_000_000


@dataclass(frozen=True)
class Tuning:
    """What `tune` returns.

    Attributes:
        file: The tuned study file.
        arms: For each arm and learner: its `trials`, how many were `pruned` or `failed`, their
            `runs`, `steps` and `seconds`, the `space`, and the `best` values, with their `area`
            and the `untuned_area` of the arm as it was written.
    """

    file: Path
    arms: list[Record]


def tune(
    spec: Source,
    out: Folder,
    *,
    trials: int = TRIALS,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Tuning:
    """Tune each arm of a study with each learner, and write `out`/tuned.toml for `study` to run.

    It uses seeds and evaluation levels that the study does not. Finished runs are kept, so the same
    call goes on after a kill, and so does one with more trials.

    Args:
        spec: A TOML file, or a dict with the same keys.
        out: The folder for the tuned file, the list of trials, and their runs.
        trials: The settings to try for each arm and learner. The first is the arm as it is written.
        workers: Local processes for runs on the CPU. Left out, one for each core.
        ray: The address of a Ray cluster to run on, or "auto".
        progress: Show each run's progress and the time left, on stderr.
    """
    folder, trials = Path(out).expanduser(), whole("trials", trials, 1, 10_000)
    store = Store(folder / "tuning")
    dispatcher = Dispatcher(store, workers, ray)
    if not ray:
        warm_up()
    with own_imports(), _quiet_optuna(), ExitStack() as stack:
        tuner = _Tuner(stack.enter_context(opened(spec, exiting)), trials, store, progress)
        study_table(tuner.study, folder)  # What cannot be written is refused before any run.
        Ledger(folder).check(TUNING_FILES)
        stack.enter_context(store.held())
        with dispatcher, closing(Watch("Tuning", tuner.most_steps, progress)) as watch:
            tuner.search(dispatcher, watch)
        records = list(map(tuner.record, tuner.searches))
        return Tuning(write_tuned(tuner.study, tuner.searches, records, folder), records)


class _Tuner:
    def __init__(self, study: Study, trials: int, store: Store, progress: bool) -> None:
        options, grid = study.options, study.grid
        if options.tuned is not None:
            raise InputError("This study is tuned already. Tune the file that it was made from.")
        for run in study.lost[:1]:
            raise InputError(f"{run['env']} cannot be run. {run['error']}")
        self.study, self._trials, self._store, self._progress = study, trials, store, progress
        used = {cell.settings["seed"] for cell in study.cells}
        self._seeds = list(
            islice((s for s in count(FIRST_SEED) if s not in used), options.tune_seeds)
        )
        self._steps = steps = options.tune_steps or options.steps
        first = options.first_evaluation and min(options.first_evaluation, steps)
        self._schedule = dict(Schedule.among(dict(options))) | {
            "steps": steps,
            "first_evaluation": first,
        }
        # No evaluation of a study plays a seed so high, and a text task then picks a training case.
        self._schedule["first_level"] = FIRST_TRAINING_SEED
        self._rows = {each.name: each for each in grid.algorithms}
        self._code = CodeNow(Path(study.folder), list(sys.path))
        self.searches = [self._checked(*place) for place in product(grid.arms, self._rows)]
        runs = sum(map(self._budget, self.searches)) * len(self._seeds) * len(grid.envs)
        if runs > MAX_RUNS:
            raise InputError(
                f"That is over {MAX_RUNS:,} runs, which is the limit. Use fewer trials."
            )
        self.most_steps = runs * steps
        if progress:
            print(
                f"Runs to tune with: at most {runs:,}. Steps: {self.most_steps:,}.", file=sys.stderr
            )

    def _checked(self, name: str, row: str) -> Search:
        """A range with a value that the arm cannot take is refused before any run."""
        arm = self.study.grid.arms[name]
        with located(f"space, for the arm {name}"):
            space = space_of(arm, arm.learner or self._rows[row])
        search = Search(name, row, space, len(self._seeds))
        for key, value in ((key, value) for key, each in space.items() for value in each.extremes):
            with located(f"space.{key}"):
                self._cells(search, {key: value}, self._seeds[0])
        return search

    def _budget(self, search: Search) -> int:
        return self._trials if search.space else 1

    def _cells(self, search: Search, values: Record, seed: int) -> list[Cell]:
        grid = self.study.grid
        places = ((env, self._rows[search.algo], search.arm) for env in grid.envs)
        return [grid.cells(place, self._schedule, [seed], values)[0] for place in places]

    def search(self, dispatcher: Dispatcher, watch: Watch) -> None:
        """Each search goes at its own pace, so that no worker waits for another arm's last run."""
        awaited = {self._rounds(search): set[str]() for search in self.searches}

        def following(finished: str) -> Jobs:
            tasks = []
            for keys in awaited.values():
                keys.discard(finished)
            for rounds, keys in awaited.items():
                for to_do, allotted in () if keys else rounds:
                    new = to_do.keys() - set().union(*awaited.values())  # Arms can share a run.
                    watch.skip(allotted - len(new) * self._steps)
                    tasks += [task for key, task in to_do.items() if key in new]
                    keys.update(to_do)
                    if keys:
                        break
            return dispatcher.jobs(tasks, self.study.options.runs_per_gpu)

        dispatcher.carry_out(following(""), watch, following)

    def _rounds(self, search: Search) -> Iterator[tuple[dict[str, Task], int]]:
        """The runs that it needs next, and the steps that were allotted to that round.

        It goes batch by batch and seed by seed, so the number of workers changes no result.
        """
        batch, budget = self.study.options.tune_batch, self._budget(search)
        for first in range(0, budget, batch):
            trials = [search.ask() for _ in range(min(batch, budget - first))]
            for seed in self._seeds:
                to_do: dict[str, Task] = {}
                going = [trial for trial in trials if trial.state == "running"]
                keys = [self._keys(search, trial, seed, to_do) for trial in going]
                yield to_do, len(trials) * self._steps * len(self.study.grid.envs)
                for trial, own in zip(going, keys, strict=True):
                    if own:
                        self._score(search, trial, own)
                search.prune()

    def _keys(self, search: Search, trial: Trial, seed: int, to_do: dict[str, Task]) -> list[str]:
        """Of its run on each env. Those that are not finished are put in `to_do`."""
        try:
            cells = self._cells(search, trial.values, seed)
        except InputError as error:  # Two of its values do not go together.
            search.fail(trial, str(error))
            return []
        metric, keys = self.study.view["metric"], []
        for cell in cells:
            key = key_of(cell.settings, cell.algorithm)
            key, finished = self._store.name_for(key, metric, self._code)
            keys.append(key)
            if not finished:
                starts = Starts(self._store, self._code, metric)
                to_do[key] = starts.task(self.study.task(key, cell), cell.spec)
        return keys

    def _score(self, search: Search, trial: Trial, keys: list[str]) -> None:
        metric = self.study.view["metric"]
        results = [self._store.stored(key, metric) or {"error": "It is lost."} for key in keys]
        done = [result for result in results if "error" not in result]
        trial.keys += keys
        trial.steps += self._steps * len(done)
        trial.seconds += sum(result["seconds"] for result in done)
        for error in [result["error"] for result in results if "error" in result][:1]:
            if trial is search.trials[0]:
                raise LLMGuideError(f"The arm {search.arm} fails with {search.algo}: {error}")
            remark(f"A trial of {search.arm} with {search.algo} failed: {error}", self._progress)
            return search.fail(trial, error)
        curves = [result["metrics"] for result in done]
        # An env that sets its flag only at a success has given none, if the curve lacks it.
        areas = (
            stats.area(c["step"], c[metric], self._steps) if metric in c else 0 for c in curves
        )
        return search.tell(trial, fmean(areas))

    def record(self, search: Search) -> Record:
        """A `Tuned`, with a digest of the settings that it has arrived at."""
        trials, best = search.trials, search.best
        cells = self._cells(search, best.values, 0)
        return {
            **{"arm": search.arm, "algo": search.algo, "trials": len(trials)},
            **{state: sum(t.state == state for t in trials) for state in ("pruned", "failed")},
            "runs": sum(len(trial.keys) for trial in trials),
            "steps": sum(trial.steps for trial in trials),
            "seconds": round(sum(trial.seconds for trial in trials), 1),
            "seeds": self._seeds,
            "area": round(best.score, 4),
            "untuned_area": round(trials[0].score, 4),
            "digest": digest_of((cell.settings, cell.algorithm) for cell in cells),
            "space": {name: each.words for name, each in search.space.items()},
            "best": best.values,
        }


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
