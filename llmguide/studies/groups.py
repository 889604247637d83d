"""The runs of one arm with one env and one learner, and their statistics."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from llmguide.core import Cost, Record
from llmguide.studies import stats
from llmguide.studies.stats import Estimate, estimate
from llmguide.success import FROM_FLAG
from llmguide.training.episodes import score_of

_LABELS = {
    "filtered_bc": "Filtered BC",
    "online_filtered_bc": "Online filtered BC",
    "prompted": "Prompted",
    "recurrent_ppo": "Recurrent PPO",
    "maskable_ppo": "Maskable PPO",
    "mtpo_tau": "MTPO-tau",
    "single_turn_rlhf": "Single-turn RLHF",
}

GUESSED, UNKNOWN = "guessed from the reward", "unknown"
NOT_INVARIANT, UNPROVEN = "not policy-invariant", "not known to be policy-invariant"


def _had_a_flag(env: str, view: Record) -> bool:
    """Whether method 1 is sure to have read the env's `is_success`."""
    return env.startswith("llmguide/Crafter") or (env.startswith("llmguide/") and "unit" in view)


def algo_label(algo: str) -> str:
    """A user's "module:Class" goes by the name of the class."""
    return algo.rpartition(":")[2] if ":" in algo else _LABELS.get(algo, algo.upper())


def settings_of(run: Record, part: str) -> Record:
    """One table of a run's settings, such as "options". No check has made sure that it is there."""
    return table if isinstance(table := run["settings"].get(part), dict) else {}


@dataclass
class Group:
    """The runs of one arm with one env and one learner. `planned` counts the missing ones too.

    `algo` is the learner whose runs these are compared with, and `learner` is their own.
    """

    env: str
    algo: str
    arm: str
    view: Record = field(repr=False)
    planned: int = 0
    runs: dict[int, Record] = field(default_factory=dict, repr=False)
    keys: dict[int, str] = field(default_factory=dict, repr=False)

    @property
    def first(self) -> Record:
        """The first finished run, whose settings are all the runs' but for the seed."""
        return next(iter(self.runs.values()))

    @property
    def learner(self) -> str:
        return str(self.first["settings"].get("algo", self.algo)) if self.runs else self.algo

    def curves(self, metric: str) -> list[tuple[list[float], list[float]]]:
        found = (run["metrics"] for run in self.runs.values())
        return [(each["step"], each[metric]) for each in found if metric in each]

    @cached_property
    def reached(self) -> np.ndarray:
        """Each run's steps to the threshold. An evaluation past the budget counts as made at it."""
        curves, view = self.curves(self.view["metric"]), self.view
        if view["threshold"] is None:
            return np.array([])
        steps = np.array(
            [stats.first_reached(*curve, view["threshold"]) for curve in curves], float
        )
        return np.where(np.isfinite(steps), np.minimum(steps, view["steps"]), np.inf)

    @cached_property
    def areas(self) -> np.ndarray:
        curves = self.curves(self.view["metric"])
        return np.array([stats.area(*curve, self.view["steps"]) for curve in curves])

    def finals(self, metric: str) -> np.ndarray:
        return np.array([values[-1] for _, values in self.curves(metric)])

    @property
    def solved(self) -> int:
        return int(np.isfinite(self.reached).sum())

    @property
    def seconds(self) -> float:
        """The mean wall time of a run."""
        return float(np.mean([run["seconds"] for run in self.runs.values()]))

    @cached_property
    def seconds_to_threshold(self) -> float | None:
        """The mean, with an unsolved run counted at its last evaluation, if all runs were timed."""
        metric, threshold = self.view["metric"], self.view["threshold"]
        runs = [run for run in self.runs.values() if metric in run["metrics"]]
        if threshold is None or not runs or not all(run.get("times") for run in runs):
            return None
        reached = (stats.first_reached(r["times"], r["metrics"][metric], threshold) for r in runs)
        return float(np.mean([*map(min, reached, (run["times"][-1] for run in runs))]))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Its area, final_success, final_return and restricted_mean, as far as it has them."""
        finals = {f"final_{metric}": self.finals(metric) for metric in ("success", "return")}
        found = {
            name: estimate(stats.interquartile_mean, [values])
            for name, values in {"area": self.areas, **finals}.items()
            if len(values)
        }
        if len(self.reached):
            found["restricted_mean"] = estimate(
                lambda strata: stats.restricted_mean(strata[0], self.view["steps"]), [self.reached]
            )
        return found

    @cached_property
    def rates(self) -> dict[int, dict[str, float]]:
        """By seed, the achievements' success rates, for the runs that have any."""
        found = {seed: run.get("achievement_rates") for seed, run in self.runs.items()}
        return {seed: rates for seed, rates in found.items() if rates}

    @property
    def scores(self) -> np.ndarray:
        return np.array([score_of(rates) for rates in self.rates.values()])

    @property
    def success_from(self) -> str:
        """What told its runs' successes. Those of method 1 have no record of it."""
        runs = [run for run in self.runs.values() if "success" in run["metrics"]]
        earlier = FROM_FLAG if _had_a_flag(self.env, self.view) else GUESSED
        found = dict.fromkeys(run.get("success_from") or earlier for run in runs)
        return " and ".join(found) or UNKNOWN

    @property
    def held_out(self) -> bool:
        """Whether training skipped all that its evaluations played."""
        return bool(self.runs) and all(run.get("held_out") for run in self.runs.values())

    @property
    def last_step(self) -> float:
        """Where its curves end. That is the budget, unless a last round of learning overran it."""
        return max([self.view["steps"], *(r["metrics"]["step"][-1] for r in self.runs.values())])

    @property
    def own_method(self) -> dict[str, str]:
        return self.first.get("own_method", {}) if self.runs else {}

    @property
    def caveat(self) -> str:
        """What must be said of its optimal policy. It is empty if that is the task's own."""
        if all(run["policy_invariant"] for run in self.runs.values()):
            return ""
        return UNPROVEN if self.own_method else NOT_INVARIANT

    @property
    def label(self) -> str:
        return f"{self.arm} ({self.caveat})" if self.caveat else self.arm

    @property
    def accounts(self) -> list[Record]:
        return [run["planning"] for run in self.runs.values() if run["planning"]]

    @property
    def cost(self) -> Cost:
        return sum((Cost(**account["cost"]) for account in self.accounts + self.roles), Cost())

    @property
    def roles(self) -> list[Record]:
        return [run["role"] for run in self.runs.values() if "role" in run]

    @property
    def sources(self) -> Counter[str]:
        return sum((Counter(account["sources"]) for account in self.accounts), Counter())
