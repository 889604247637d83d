"""`llmguide study` and `llmguide tune`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llmguide.cli.options import TensorBoard, Wandb
from llmguide.cli.report import show
from llmguide.cli.text import say

StudyFile = Annotated[Path, Argument(metavar="STUDY.toml")]
Workers = Annotated[int | None, Option(help="Local processes. Left out, one a core.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]


def study(
    file: StudyFile,
    out: Annotated[Path, Option(help="The folder for runs and the report.")] = Path("study"),
    workers: Workers = None,
    ray: Ray = None,
    replay: Annotated[
        Path | None, Option(metavar="DIR", help="Take the model's replies from this study.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the file, and estimate.")] = False,
    tensorboard: TensorBoard = False,
    wandb: Wandb = None,
) -> None:
    """Run envs x algorithms x arms x seeds, or resume them, and report."""
    from llmguide.studies import runner

    if dry_run:
        say(runner.forecast(file, out, replay))
        return
    summary = runner.study(
        file,
        out,
        workers=workers,
        ray=ray,
        replay=replay,
        tensorboard=tensorboard,
        wandb=wandb,
        progress=True,
    )
    show(summary, out)


def tune(
    file: StudyFile,
    out: Annotated[Path, Option(help="The folder for the trials and tuned.toml.")] = Path("study"),
    trials: Annotated[int, Option(help="The settings to try for each arm and learner.")] = 20,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Tune every arm of a study with the same budget, or resume that, and write a tuned study."""
    from llmguide.studies import tuning
    from llmguide.studies.tables import aligned

    found = tuning.tune(file, out, trials=trials, workers=workers, ray=ray, progress=True)
    rows = [["Arm", "Learner", "Trials", "Pruned", "Steps", "Untuned area", "Tuned area", "Best"]]
    for arm in found.arms:
        best = ", ".join(f"{name} = {value}" for name, value in arm["best"].items())
        counts = (f"{arm[name]:,}" for name in ("trials", "pruned", "steps"))
        areas = (f"{arm[name]:.3f}" for name in ("untuned_area", "area"))
        rows.append([arm["arm"], arm["algo"], *counts, *areas, best or "as it was written"])
    say(aligned(rows))
    command = shlex.join(["llmguide", "study", str(found.file), "--out", str(out)])
    say(f"\nWrote {found.file}. Run it with: {command}")
