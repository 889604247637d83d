"""Runs the notebooks that it is given, each in an empty folder, and saves their outputs."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from typing import Any

import nbformat
from nbclient import NotebookClient


def execute(notebook: Any, **parameters: Any) -> None:
    """`parameters` replace the values in the cell that is tagged so."""
    (cell,) = (each for each in notebook.cells if "parameters" in each.metadata.get("tags", ()))
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    with tempfile.TemporaryDirectory() as folder:
        options = {"coalesce_streams": True, "record_timing": False, "timeout": 400}
        client = NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options)
        client.execute(env={**os.environ, "LLMGUIDE_CACHE": folder})  # As on a first run.


if __name__ == "__main__":
    for path in sys.argv[1:]:
        start, loaded = time.perf_counter(), nbformat.read(path, as_version=4)
        execute(loaded)
        nbformat.write(loaded, path)
        print(f"{path}: {time.perf_counter() - start:.0f} s")
