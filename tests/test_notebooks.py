import json
import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync

from notebooks.refresh import execute

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def kernel():
    """One for all, since each would take seconds to import torch and load the models."""
    manager = AsyncKernelManager()
    yield manager
    if manager.has_kernel:
        run_sync(manager.shutdown_kernel)()


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def kinds(notebook):
    """For each cell, the forms in which it shows things."""
    outputs = (cell.outputs for cell in code_cells(notebook))
    return [{kind for output in each for kind in output.get("data", ())} for each in outputs]


@each_notebook
def test_the_saved_outputs_are_from_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = json.dumps([cell.outputs for cell in cells])
    assert not re.search(r'"output_type": "error"|Warning:|site-packages', outputs)
    assert notebook.cells[-1].source.count("## Try it") == 1


@each_notebook
def test_it_runs_at_a_small_budget_and_shows_the_same_things(path, kernel, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # The other tests keep the other cores busy.
    notebook = nbformat.read(path, as_version=4)
    saved = kinds(notebook)
    execute(notebook, kernel, BUDGET=0.03, SEEDS=2, STEPS=2, TRIES=1)
    assert kinds(notebook) == saved
    assert any("text/html" in each for each in saved)
    if path.stem.startswith("1-"):
        assert "PPO, seed 2: 100%" in json.dumps([cell.outputs for cell in code_cells(notebook)])
