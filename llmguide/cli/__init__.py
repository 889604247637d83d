"""The command line. Heavy imports wait inside the commands, so that `--help` is quick."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import typer

from llmguide.cli import check, demo, export, plan, report, study, train
from llmguide.cli.exits import guarded
from llmguide.cli.text import note
from llmguide.core import LLMGuideError, NoPlanError

app = typer.Typer(
    help="A language model's checked plan as reward shaping for Stable-Baselines3.",
    epilog="Exit codes: 0 done or valid, 1 no plan, an invalid one or an audit's finding, 2 bad "
    "input or model fault.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    demo.demo,
    plan.plan,
    check.check,
    check.audit,
    train.train,
    export.export,
    study.tune,
    study.study,
    report.report,
):
    app.command()(guarded(_command))


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="llmguide")
        except LLMGuideError as error:
            note(f"Error: {error}")
            sys.exit(1 if isinstance(error, NoPlanError) else 2)


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    note(f"Warning: {message}")
