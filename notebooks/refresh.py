"""Runs the notebooks that it is given, each in an empty folder, and saves their outputs."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from typing import Any

import nbformat
from nbclient import NotebookClient

# A kernel that has run another notebook keeps its imports and loaded models, and no variable.
MOVE_IN = """
import os
os.chdir({folder!r})
os.environ["LLMGUIDE_CACHE"] = {folder!r}
%reset -f
"""


def execute(notebook: Any, kernel: Any = None, **parameters: Any) -> None:
    """`parameters` replace the values in the cell that is tagged so.

    `kernel` is the manager of one that is left running. Without it, the notebook gets its own.
    """
    (cell,) = (each for each in notebook.cells if "parameters" in each.metadata.get("tags", ()))
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    with tempfile.TemporaryDirectory() as folder:
        options = {"coalesce_streams": True, "record_timing": False, "timeout": 400}
        if kernel:
            notebook.cells.insert(0, nbformat.v4.new_code_cell(MOVE_IN.format(folder=folder)))
        place = {"metadata": {"path": folder}}
        client = NotebookClient(notebook, kernel, resources=place, **options)
        try:
            client.execute(env={**os.environ, "LLMGUIDE_CACHE": folder})  # As on a first run.
        finally:
            if kernel:
                del notebook.cells[0]
            if client.kc:
                client.kc.stop_channels()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        start, loaded = time.perf_counter(), nbformat.read(path, as_version=4)
        execute(loaded)
        nbformat.write(loaded, path)
        print(f"{path}: {time.perf_counter() - start:.0f} s")
