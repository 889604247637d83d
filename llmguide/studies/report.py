"""Writes a study's page, figures, tables and TensorBoard logs."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from llmguide.abstractions import LearnedGraph
from llmguide.outputs import replacing, write_bytes, write_text
from llmguide.studies import paper, tables
from llmguide.studies.boards import write_curves
from llmguide.studies.methods_text import methods
from llmguide.studies.page import MOST_GRAPHS, Drawn, page
from llmguide.studies.selection import Selection
from llmguide.studies.store import TUNING_FILES, Store
from llmguide.studies.summary import WIDTH, Names, Summary
from llmguide.training.boards import check_boards


def report(
    folder: str | os.PathLike[str],
    *,
    tensorboard: bool = False,
    width: float = WIDTH,
    arms: Names = None,
    envs: Names = None,
    algos: Names = None,
    labels: Mapping[str, str] | None = None,
) -> Summary:
    """Write report.html and the files beside it, from the runs that `folder` has so far.

    The keywords from `width` on shape the figures' files and table.tex. The page, the CSV files
    and methods.txt always cover the whole study. The result's `figure` and `latex` take the same
    keywords, and give the matplotlib figure and the table's text.

    Args:
        folder: What `study` was given as `out`.
        tensorboard: Also write TensorBoard logs.
        width: In inches, from 3 to 20.
        arms: Those to show, in this order. Left out, all.
        envs: Likewise, by their ids or their short titles.
        algos: Likewise.
        labels: For the name of an arm, an env or a learner, the text to show in its place.
    """
    check_boards(tensorboard, None)
    summary = Summary.of(store := Store(Path(folder).expanduser()))
    chosen = Selection.of(summary, width, arms, envs, algos, labels)
    kept = (*TUNING_FILES, *["tensorboard/"] * (not tensorboard))
    with store.ledger().writing(keep=kept) as path:
        _write(summary, chosen, store, path)
        if tensorboard:
            write_curves(summary, path / "tensorboard")
    return summary


def _write(summary: Summary, chosen: Selection, store: Store, path: Path) -> None:
    write_text(path / "curves.csv", tables.as_csv(tables.curve_rows(summary)))
    write_text(path / "table.csv", tables.as_csv(tables.figure_rows(summary)))
    if summary.scored:
        write_text(path / "achievements.csv", tables.as_csv(tables.achievement_rows(summary)))
    write_text(path / "table.tex", paper.latex(chosen))
    write_text(path / "methods.txt", (paragraph := methods(summary)) + "\n")
    pictures = _write_figures(chosen, path)
    if not chosen.is_whole():
        whole = Selection.of(summary)
        pictures = {name: _png(paper.figure(whole, name)) for name in paper.figure_names(whole)}
    write_text(path / "report.html", page(summary, store, pictures, paragraph, _graphs(summary)))


def _graphs(summary: Summary) -> list[Drawn]:
    """Of each arm's first run."""
    found = []
    for group in [group for group in summary.finished if group.first.get("graph")][:MOST_GRAPHS]:
        seed = next(iter(group.runs))
        graph = LearnedGraph.from_record(group.first["graph"], f"The run of {group.arm!r}")
        found.append(Drawn(group, seed, base64.b64encode(_png(graph.figure())).decode()))
    return found


def _write_figures(chosen: Selection, folder: Path) -> dict[str, bytes]:
    """Gives their PNGs."""
    pictures = {}
    for name in paper.figure_names(chosen):
        pictures[name] = _png(figure := paper.figure(chosen, name))
        write_bytes(folder / f"{name}.png", pictures[name])
        with replacing(folder / f"{name}.pdf") as partial:
            figure.savefig(partial)
    return pictures


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi="figure")
    return file.getvalue()
