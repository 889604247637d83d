"""A study's runs, grouped and summed up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from llmguide import registry
from llmguide.core import NotebookDisplay, Record
from llmguide.studies.fairness import tuning_warnings
from llmguide.studies.groups import Group, algo_label
from llmguide.studies.notes import notes_on
from llmguide.studies.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 5.5
"""Of a page's text, in inches."""
Names = str | Sequence[str] | None


@dataclass
class Summary(NotebookDisplay):
    """What `study` and `report` return.

    Attributes:
        view: The study's title, budget, metric and threshold.
        groups: By env, learner and arm, those runs.
        problems: The runs that failed or have not been made, each with its "error".
    """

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
                group.keys[run["seed"]] = run["key"]
        return summary

    def figure(
        self,
        metric: str | None = None,
        *,
        width: float = WIDTH,
        arms: Names = None,
        envs: Names = None,
        algos: Names = None,
        labels: Mapping[str, str] | None = None,
    ) -> Figure:
        """A figure for a paper. Its `savefig` embeds TrueType fonts.

        Args:
            metric: Whose curves to draw, or "profile" or "achievements". Left out, the study's.
            width: In inches, from 3 to 20.
            arms: Those to show, in this order. Left out, all.
            envs: Likewise, by their ids or their short titles.
            algos: Likewise.
            labels: For the name of an arm, an env or a learner, the text to show in its place.
        """
        paper = registry.load(registry.PAPER)
        return paper.figure(paper.Selection.of(self, width, arms, envs, algos, labels), metric)

    def latex(
        self,
        *,
        width: float = WIDTH,
        arms: Names = None,
        envs: Names = None,
        algos: Names = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """The table of results for a paper, which needs booktabs.

        Args:
            width: In inches, from 3 to 20.
            arms: Those to show, in this order. Left out, all.
            envs: Likewise, by their ids or their short titles.
            algos: Likewise.
            labels: For the name of an arm, an env or a learner, the text to show in its place.
        """
        paper = registry.load(registry.PAPER)
        return paper.latex(paper.Selection.of(self, width, arms, envs, algos, labels))

    @property
    def finished(self) -> list[Group]:
        """The groups that have runs."""
        return [group for group in self.groups.values() if group.runs]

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
    def warnings(self) -> list[str]:
        """Each says of an arm that beats the baseline that the two were not tuned alike."""
        pairs = [(group, other) for group in self.finished if (other := self.baseline(group))]
        return tuning_warnings(pairs, self.view)

    @property
    def notes(self) -> list[str]:
        """What a reader must know of its figures, with the `warnings` first."""
        return [*self.warnings, *notes_on(self.finished)]

    def line(self, algo: str, arm: str) -> str:
        """A learner and an arm, by whichever of them differs within the study."""
        algos, arms = ({place[part] for place in self.groups} for part in (1, 2))
        parts = [algo_label(algo)] * (len(algos) > 1 or len(arms) == 1) + [arm] * (len(arms) > 1)
        groups = (group for group in self.finished if (group.algo, group.arm) == (algo, arm))
        own = next((group.learner for group in groups), algo)
        return ", ".join(parts) + f" (learns with {algo_label(own)})" * (own != algo)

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
