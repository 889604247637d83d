"""Writes a study's page, figures, tables and TensorBoard logs."""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path

import jinja2

from llmguide.outputs import replacing, write_text
from llmguide.studies import tables
from llmguide.studies.boards import check_tensorboard, write_curves
from llmguide.studies.figures import achievements_figure, curves_figure
from llmguide.studies.store import TUNING_FILES, Store
from llmguide.studies.summary import Summary


def report(folder: str | os.PathLike[str], *, tensorboard: bool = False) -> Summary:
    """Write report.html and the files beside it, from the runs that `folder` has so far.

    Args:
        folder: What `study` was given as `out`.
        tensorboard: Also write TensorBoard logs.
    """
    if tensorboard:
        check_tensorboard()
    summary = Summary.of(store := Store(Path(folder).expanduser()))
    with store.ledger().writing(
        keep=(*TUNING_FILES, *["tensorboard/"] * (not tensorboard))
    ) as path:
        _write(summary, path, tensorboard)
    return summary


def _write(summary: Summary, path: Path, tensorboard: bool) -> None:
    results, pictures = tables.results_table(summary), {}
    write_text(path / "curves.csv", tables.as_csv(tables.curve_rows(summary)))
    write_text(path / "table.csv", tables.as_csv(tables.figure_rows(summary)))
    write_text(path / "table.tex", tables.as_latex(results))
    figures = {metric: curves_figure(summary, metric) for metric in summary.metrics}
    if summary.scored:
        write_text(path / "achievements.csv", tables.as_csv(tables.achievement_rows(summary)))
        figures["achievements"] = achievements_figure(summary)
    for name, figure in figures.items():
        for kind in ("pdf", "png"):
            with replacing(path / f"{name}.{kind}") as partial:
                figure.savefig(partial)
        pictures[name] = base64.b64encode((path / f"{name}.png").read_bytes()).decode()
    write_text(path / "report.html", _page(summary, results, pictures))
    if tensorboard:
        write_curves(summary, path / "tensorboard")


def _page(summary: Summary, results: tables.Table, pictures: dict[str, str]) -> str:
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        template
    )
    groups = [group for group in summary.groups.values() if group.runs]
    firsts = [(group, next(iter(group.runs.values()))) for group in groups]
    runs = [run for group in groups for run in group.runs.values()]
    return page.render(
        view=summary.view,
        problems=summary.problems,
        pictures=pictures,
        results=results,
        scores=tables.scores_table(summary),
        overall=tables.overall_table(summary),
        metrics=[m for m in summary.metrics if any(group.curves(m) for group in groups)],
        notes=summary.notes,
        learners=[tables.learners_table(summary, metric) for metric in summary.metrics],
        anchors=tables.anchors_table(summary),
        roles=tables.roles_table(summary),
        costs=tables.costs_table(summary),
        plans={(g.env, g.arm): g.accounts[0]["examples"] for g in groups if g.accounts},
        arms={(group.arm, group.algo): run for group, run in firsts},
        setups=sorted({json.dumps({**run["versions"], **run["hardware"]}) for run in runs}),
    )
