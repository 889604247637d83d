"""`llmguide study`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llmguide.cli.report import show
from llmguide.cli.text import say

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
    show(runner.study(file, out, progress=True, **options), out)  # type: ignore[arg-type]
