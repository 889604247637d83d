"""`llmguide report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from llmguide.cli.text import note, say

if TYPE_CHECKING:
    from llmguide.studies.summary import Summary


def report(
    folder: Annotated[Path, Argument(metavar="DIR")],
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write TensorBoard logs.")
    ] = False,
) -> None:
    """Write a study's report again, from the runs that it has."""
    from llmguide.studies.report import report as write_report

    show(write_report(folder, tensorboard=tensorboard), folder)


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
