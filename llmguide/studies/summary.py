"""A study's runs, grouped and summed up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from llmguide.core import Cost, NotebookDisplay, Record
from llmguide.studies import stats
from llmguide.studies.store import Store
from llmguide.training.episodes import score_of

_LABELS = {
    "filtered_bc": "Filtered BC",
    "online_filtered_bc": "Online filtered BC",
    "prompted": "Prompted",
    "mtpo_tau": "MTPO-tau",
    "single_turn_rlhf": "Single-turn RLHF",
}


def algo_label(algo: str) -> str:
    return _LABELS.get(algo, algo.upper())


@dataclass
class Group:
    """The runs of one arm with one env and one learner. `planned` counts the missing ones too."""

    env: str
    algo: str
    arm: str
    view: Record = field(repr=False)
    planned: int = 0
    runs: dict[int, Record] = field(default_factory=dict, repr=False)

    def curves(self, metric: str) -> list[tuple[list[float], list[float]]]:
        found = (run["metrics"] for run in self.runs.values())
        return [(each["step"], each[metric]) for each in found if metric in each]

    @cached_property
    def reached(self) -> np.ndarray:
        """Each run's steps to the threshold. The last evaluation counts as made at the budget."""
        curves, view = self.curves(self.view["metric"]), self.view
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

    @cached_property
    def rates(self) -> dict[int, dict[str, float]]:
        """By seed, the achievements' success rates, for the runs that have any."""
        found = {seed: run.get("achievement_rates") for seed, run in self.runs.items()}
        return {seed: rates for seed, rates in found.items() if rates}

    @property
    def scores(self) -> np.ndarray:
        return np.array([score_of(rates) for rates in self.rates.values()])

    @property
    def label(self) -> str:
        invariant = all(run["policy_invariant"] for run in self.runs.values())
        return self.arm if invariant else f"{self.arm} (not policy-invariant)"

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


@dataclass
class Summary(NotebookDisplay):
    """`problems` lists the runs that failed or have not been made, each with its "error"."""

    view: Record
    groups: dict[tuple[str, str, str], Group]
    problems: list[Record]

    @classmethod
    def of(cls, store: Store) -> Summary:
        view = store.index()
        summary = cls(view, {}, [])
        for run in view.pop("runs"):
            place = (run["env"], run["algo"], run["arm"])
            group = summary.groups.setdefault(place, Group(*place, view))
            group.planned += 1
            result = store.result(run["key"]) or {"error": "It has not been run."}
            if "error" in result:
                summary.problems.append({**run, "error": result["error"]})
            else:
                group.runs[run["seed"]] = result
        return summary

    @property
    def has_own_unit(self) -> bool:
        """Whether its steps are not env steps. Its report then sets the learners side by side."""
        return "unit" in self.view

    @property
    def metrics(self) -> list[str]:
        """Those that some run has, with success and return first."""
        runs = (run for group in self.groups.values() for run in group.runs.values())
        names = (name for run in runs for name in run["metrics"] if name != "step")
        return list(dict.fromkeys(["success", "return", *names]))

    @property
    def scored(self) -> list[Group]:
        return [group for group in self.groups.values() if group.rates]

    def line(self, algo: str, arm: str) -> str:
        """A learner and an arm, by whichever of them differs within the study."""
        algos, arms = ({place[part] for place in self.groups} for part in (1, 2))
        parts = [algo_label(algo)] * (len(algos) > 1 or len(arms) == 1) + [arm] * (len(arms) > 1)
        return ", ".join(parts)

    def baseline(self, group: Group) -> Group | None:
        """The group to compare with, if it is another one and has runs."""
        other = self.groups[group.env, group.algo, self.view["baseline"]]
        return other if other is not group and other.runs else None

    def across_envs(self) -> Iterator[list[Group]]:
        """For each learner and arm, its groups, provided that it has runs on every env."""
        arms: dict[tuple[str, str], list[Group]] = {}
        for group in self.groups.values():
            arms.setdefault((group.algo, group.arm), []).append(group)
        return (groups for groups in arms.values() if all(group.runs for group in groups))
