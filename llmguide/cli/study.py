"""`llmguide study` and `llmguide report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from llmguide.cli.text import note, say

if TYPE_CHECKING:
    from llmguide.studies.summary import Summary

TensorBoard = Annotated[bool, Option("--tensorboard", help="Also write TensorBoard logs.")]


def study(
    file: Annotated[Path, Argument(metavar="STUDY.toml")],
    out: Annotated[Path, Option(help="The folder for runs and the report.")] = Path("study"),
    workers: Annotated[int | None, Option(help="Local processes. Left out, one a core.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    replay: Annotated[
        Path | None, Option(metavar="DIR", help="Take the model's replies from this study.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the file, and estimate.")] = False,
    tensorboard: TensorBoard = False,
) -> None:
    """Run envs x algorithms x arms x seeds, or resume them, and report."""
    from llmguide.studies import runner

    if dry_run:
        say(runner.forecast(file, out, replay))
        return
    options = {"workers": workers, "ray": ray, "replay": replay, "tensorboard": tensorboard}
    _show(runner.study(file, out, progress=True, **options), out)  # type: ignore[arg-type]


def report(
    folder: Annotated[Path, Argument(metavar="DIR")], tensorboard: TensorBoard = False
) -> None:
    """Write a study's report again, from the runs that it has."""
    from llmguide.studies.report import report as write_report

    _show(write_report(folder, tensorboard=tensorboard), folder)


def _show(summary: Summary, folder: Path) -> None:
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
