"""Keeps a user's env from ending a command in silence, or as if all had gone well."""

from __future__ import annotations

import faulthandler
import os
from functools import wraps
from typing import NoReturn

from llmguide.cli.options import Command
from llmguide.cli.text import note
from llmguide.core import InputError
from llmguide.inputs import exit_text


def guarded(command: Command) -> Command:
    """A command itself ends only by `typer.Exit`. A crash prints where in the code it happened."""

    @wraps(command)
    def run(**given: object) -> None:
        process, end = os.getpid(), os._exit

        def end_aloud(status: int) -> NoReturn:
            if os.getpid() != process:  # A forked child ends in this way.
                end(status)
            note(f"Error: {exit_text(status, 'os._exit')}")
            end(2)

        if not faulthandler.is_enabled():
            faulthandler.enable(2, all_threads=False)
        os._exit = end_aloud
        try:
            command(**given)
        except SystemExit as error:
            raise InputError(exit_text(error.code)) from None
        finally:
            os._exit = end

    return run
