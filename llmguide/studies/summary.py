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

_FROM_PREFERENCES = ("mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf")
GUESSED, UNKNOWN = "guessed from the reward", "unknown"


def _had_a_flag(env: str, view: Record) -> bool:
    """Whether method 1 is sure to have read the env's `is_success`."""
    return env.startswith("llmguide/Crafter") or (env.startswith("llmguide/") and "unit" in view)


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

    @property
    def notes(self) -> list[str]:
        """What a reader must know of its figures, each said once for the envs that it holds for."""
        by_env: dict[str, list[Group]] = {}
        for group in self.groups.values():
            if group.runs:
                by_env.setdefault(group.env, []).append(group)
        said: dict[str, list[str]] = {}
        for env, groups in by_env.items():
            for note in _notes(groups, "cases" if self.has_own_unit else "levels"):
                said.setdefault(note, []).append(env)
        return [
            note if len(envs) == len(by_env) else f"{', '.join(envs)}: {note}"
            for note, envs in said.items()
        ]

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


def _notes(groups: list[Group], things: str) -> Iterator[str]:
    for source in dict.fromkeys(group.success_from for group in groups):
        if source == UNKNOWN:
            yield "Success is unknown, so only the return is shown. The study can set success."
        elif source == GUESSED:
            yield (
                "An earlier release made these runs. Unless the env has is_success, their success "
                "rate was guessed from the reward, and may count deaths."
            )
        else:
            yield f"Success is from {source}."
    if any(g.algo in _FROM_PREFERENCES and g.label == g.arm for g in groups):
        yield (
            "An earlier release recorded these runs as policy-invariant. Those of MTPO and RLHF "
            "are not, since they learn from preferences."
        )
    runs = (run for group in groups for run in group.runs.values())
    if any(run["settings"]["options"].get("masks") == "abstraction" for run in runs):
        yield (
            'With masks = "abstraction", an agent takes only the actions that the abstraction '
            "allows, in evaluation too. That can cut the optimal policy off."
        )
    if all(group.held_out for group in groups):
        yield f"Evaluation is on {groups[0].view['eval_episodes']} held-out {things}."
    else:
        yield f"Training may have met the same {things} that evaluation plays."
    if (last := max(group.last_step for group in groups)) > groups[0].view["steps"]:
        yield f"Curves and final figures end past the budget, at step {last:,.0f} at the latest."
