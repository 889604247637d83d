"""Φ as a heat map."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from llmguide.display.levels import level_picture, map_axes, place
from llmguide.shaping.graph_potential import GraphPotential
from llmguide.shaping.potentials import GridPotential
from llmguide.studies.figures import literal

_MOST_ROWS, _WIDEST = 24, 200


def heat_figure(potential: Any) -> Figure:
    if isinstance(potential, GraphPotential):
        axes, values = _graph(potential.landscape())
    else:
        values = potential.landscape()
        if isinstance(potential, GridPotential):
            world = potential.state[0]
            picture, agent = level_picture(world), place(world, world["pose"] // 4)
        else:
            from llmguide.envs.crafter.pixels import map_picture  # It needs the extra.

            reach = len(values) // 2
            picture, agent = map_picture(potential.state[0], reach), (reach, reach)
        axes = map_axes(picture, len(values), values.shape[1], margin=1.0)
    # Squares smaller than the cells leave the map visible between them.
    x, y = np.nonzero(~np.isnan(values))
    figure = axes.figure
    assert isinstance(figure, Figure)
    if axes.images:
        sides = np.where((x == agent[0]) & (y == agent[1]), 0.2, 0.62)
        sizes = (sides * 72 * figure.get_figheight() / values.shape[1]) ** 2
        marks: Any = axes.scatter(x, y, sizes, values[x, y], marker="s", linewidths=0)
    else:
        marks = axes.imshow(values.T, aspect="auto" if len(values) == 1 else "equal")
    figure.colorbar(marks, ax=axes, shrink=0.85).set_label("Φ", rotation=0, labelpad=10)
    return figure


def _graph(values: dict[Any, tuple[float, str | None]]) -> tuple[Axes, np.ndarray]:
    """States that start with a row and a column are laid out so. Others go by their Φ."""
    if all(map(_has_place, values)):
        rows, columns = (max(state[axis] for state in values) + 1 for axis in (0, 1))
        cells = np.full((columns, rows), np.nan)
        for (row, column, *_), (value, _) in values.items():
            cells[column, row] = np.fmax(cells[column, row], value)
        axes = Figure((5, 1 + min(3.5 * rows / columns, 4)), 90, layout="constrained").subplots()
        axes.set(xlabel="state[1]", ylabel="state[0]")
        axes.locator_params(integer=True)
        return axes, cells
    ranked = sorted(values.values(), key=lambda pair: pair[0])
    shown = [ranked[n] for n in np.unique(np.linspace(0, len(ranked) - 1, _MOST_ROWS, dtype=int))]
    axes = Figure((7, 1 + 0.2 * len(shown)), 90, layout="constrained").subplots()
    names = [literal(f"next: {step[:60]}") if step else "no way on" for _, step in shown]
    axes.set_yticks(range(len(shown)), names, fontsize=8)
    axes.set(xticks=[], ylabel=f"{len(shown)} of {len(ranked):,} states")
    return axes, np.array([[value for value, _ in shown]])


def _has_place(state: Any) -> bool:
    start = state[:2] if isinstance(state, tuple) else ()
    return len(start) == 2 and all(type(n) is int and 0 <= n < _WIDEST for n in start)
