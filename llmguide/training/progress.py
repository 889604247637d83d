"""Progress bars on stderr."""

from __future__ import annotations

import sys
from typing import Never

from tqdm import tqdm


def progress_bar(
    label: str, total: int, unit: str, wanted: bool = True, done: int = 0
) -> tqdm[Never]:
    """It is drawn in a terminal or a notebook, and never into a pipe or a file."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    shown = wanted and (in_notebook or sys.stderr.isatty())
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total >= 1000,
        mininterval=0.5,
        disable=not shown,
        ncols=100 if in_notebook else None,
    )
