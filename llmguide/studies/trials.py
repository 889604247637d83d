"""The search for one arm's settings with one learner. Optuna proposes and prunes.

It keeps nothing on disk. Given the same results it asks for the same runs in the same order, so it
resumes by finding those runs finished.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from statistics import fmean, median

import optuna
from optuna.trial import TrialState

from llmguide.core import Record
from llmguide.studies.ranges import Range

RANDOM_TRIALS = 8


@dataclass
class Trial:
    """`values` replace the arm's. `scores` has one for each seed so far, over all envs."""

    asked: optuna.Trial
    values: Record
    scores: list[float] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    state: str = "running"
    error: str = ""

    @property
    def score(self) -> float:
        return fmean(self.scores)


class _BelowMedian(optuna.pruners.BasePruner):
    """Optuna's own median is of finished trials alone, and would spare the whole first batch."""

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        seeds, curves = trial.last_step, (t.intermediate_values for t in study.get_trials(False))
        others = [curve[seeds] for curve in curves if seeds in curve]
        return trial.intermediate_values[seeds] < median(others)


class Search:
    """Its first trial is the arm as it is written, and is never pruned."""

    def __init__(self, arm: str, algo: str, space: dict[str, Range], seeds: int) -> None:
        self.arm, self.algo, self.space, self._seeds = arm, algo, space, seeds
        self.trials: list[Trial] = []
        # Arms with one space start from the same random settings, and so have the same luck.
        seed = zlib.crc32(algo.encode())
        self._study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS, seed=seed, multivariate=False, constant_liar=True
            ),
            pruner=_BelowMedian(),
        )

    def ask(self) -> Trial:
        space = self.space if self.trials else {}
        asked = self._study.ask({name: each.distribution for name, each in space.items()})
        values = {name: each.value(asked.params[name]) for name, each in space.items()}
        self.trials.append(Trial(asked, values))
        return self.trials[-1]

    def tell(self, trial: Trial, score: float) -> None:
        """Its score on one more seed."""
        trial.scores.append(score)
        trial.asked.report(trial.score, len(trial.scores))
        if len(trial.scores) == self._seeds:
            trial.state = "complete"
            self._study.tell(trial.asked, trial.score)

    def prune(self) -> None:
        """End each trial whose mean is below the median of all that have had as many seeds."""
        for trial in self.trials[1:]:
            if trial.state == "running" and trial.asked.should_prune():
                trial.state = "pruned"
                self._study.tell(trial.asked, state=TrialState.PRUNED)

    def fail(self, trial: Trial, error: str) -> None:
        trial.state, trial.error = "failed", error
        self._study.tell(trial.asked, state=TrialState.FAIL)

    @property
    def best(self) -> Trial:
        """Of those that tie, the first."""
        return max(
            (each for each in self.trials if each.state == "complete"), key=lambda t: t.score
        )
