"""`llmguide report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from llmguide.cli.text import note, say
from llmguide.core import InputError

if TYPE_CHECKING:
    from llmguide.studies.summary import Summary


def _choice(kind: str) -> object:
    return Option(metavar="NAME", help=f"Show only this {kind}. Repeat for more, in your order.")


def report(
    folder: Annotated[Path, Argument(metavar="DIR")],
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write TensorBoard logs.")
    ] = False,
    width: Annotated[
        float, Option(metavar="INCHES", help="The width of the figures and of table.tex.")
    ] = 5.5,
    arm: Annotated[list[str] | None, _choice("arm")] = None,
    env: Annotated[list[str] | None, _choice("env")] = None,
    algo: Annotated[list[str] | None, _choice("learner")] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Show an arm, an env or a learner as NEW. Repeat for more."),
    ] = None,
) -> None:
    """Write a study's report again, from the runs that it has.

    --width, --arm, --env, --algo and --label shape the figures' files and table.tex. The page
    always shows the whole study.
    """
    from llmguide.studies.report import report as write_report

    labels = _labels(label, folder) if label else None
    summary = write_report(
        folder, tensorboard=tensorboard, width=width, arms=arm, envs=env, algos=algo, labels=labels
    )
    show(summary, folder)


def _labels(pairs: list[str], folder: Path) -> dict[str, str]:
    """A name may have an equals sign of its own, as in lr=0.1, so the longest known one counts."""
    from llmguide.studies.store import Store

    arms, labels = {run["arm"] for run in Store(folder.expanduser()).index()["runs"]}, {}
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--label takes OLD=NEW, such as guided=Ours, not {pair!r}.")
        known = (arm for arm in arms if pair.startswith(f"{arm}="))
        old = max(known, key=len, default=pair.partition("=")[0])
        labels[old] = pair[len(old) + 1 :]
    return labels


def show(summary: Summary, folder: Path) -> None:
    from llmguide.studies.tables import aligned, learners_table, results_table, scores_table

    say(aligned(results_table(summary)))
    if summary.scored:
        say("\n" + aligned(scores_table(summary)))
    if summary.has_own_unit:
        say("\n" + aligned(learners_table(summary, summary.view["metric"])))
    say("\n".join(["", *summary.notes]))
    say(f"Wrote {folder / 'report.html'}.")
    for problem in summary.problems[:5]:
        note("No result for {env}, {algo}, {arm}, seed {seed}: {error}".format(**problem))
    if summary.problems:
        note(f"{len(summary.problems)} runs have no result. `llmguide study` tries them again.")
        raise Exit(1)
