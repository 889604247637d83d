"""Keeps the chatter of BabyAI's level generator off stdout."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

_CHATTER = ("Sampling rejected:", "Timeout during mission generation:")


@contextmanager
def quiet() -> Iterator[None]:
    """Anything else that is printed meanwhile still comes out, at the end."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        for line in printed.getvalue().splitlines(keepends=True):
            if not line.startswith(_CHATTER):
                sys.stdout.write(line)
