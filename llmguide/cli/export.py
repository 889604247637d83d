"""`llmguide export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llmguide import registry
from llmguide.cli.text import say
from llmguide.core import InputError


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A saved run, a study or a text agent.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write.")],
    env: Annotated[
        str | None,
        Option(help="In a study, the run's env. For a run with no encoding, what builds its env."),
    ] = None,
    algo: Annotated[str | None, Option(help="In a study, the run's learner.")] = None,
    arm: Annotated[str | None, Option(help="In a study, the run's arm.")] = None,
    seed: Annotated[int | None, Option(help="In a study, the run's seed.")] = None,
) -> None:
    """Write a saved policy as a folder that runs with no llmguide.

    A saved model is a pickle, so export only folders that you trust.
    """
    run, folder = run.expanduser(), folder.expanduser()
    if (run / "study.json").exists():
        from llmguide.studies.loading import load

        load(run, env=env, algo=algo, arm=arm, seed=seed, device="cpu").export(folder)
    elif (algo, arm, seed) != (None, None, None):
        raise InputError(f"--algo, --arm and --seed choose a study's run, and {run} is no study.")
    elif (run / "checkpoint.pt").exists():
        registry.load(registry.TEXT_LOADER)(run, device="cpu").export(folder)
    elif (run / "run.json").exists():
        from llmguide.export.folder import export_saved

        say(f"The policy takes observations of {export_saved(run, folder, env)}.")
    else:
        raise InputError(
            f"{run} is no folder of a saved run, a study or a text agent. Name the folder that "
            "train was given as out, which has a run.json."
        )
    say(f"Wrote {folder}.")
