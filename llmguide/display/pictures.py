"""How a family's episodes, plans and potentials are shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorizer import ColorizingArtist
from matplotlib.figure import Figure

from llmguide import registry
from llmguide.core import InputError, Level, Plan, Potential, Problem, State
from llmguide.studies.panels import literal

FRAME_SIDE = 324
_MOST_ROWS = 24


class Pictures:
    """The plain default. A family has more by a subclass in `registry.PICTURES`."""

    def camera(self, env: gym.Env) -> Callable[[], np.ndarray]:
        """What takes a frame of `env`."""
        if env.render_mode != "rgb_array":
            raise InputError('This env gives no pictures. Build it with render_mode="rgb_array".')
        return cast(Callable[[], np.ndarray], env.render)

    def mission(self, env: gym.Env, problem: Problem) -> str:
        return problem.describe(problem.initial)

    def subgoals(self, problem: Problem, plan: Plan) -> tuple[str, ...]:
        return plan.steps

    def plan_figure(
        self, problem: Problem, steps: Sequence[str], level: Level, failed: bool
    ) -> Figure | None:
        """Where the legal `steps` go, and whether the next one `failed`."""
        return None

    def heat_figure(self, potential: Potential) -> Figure:
        values = potential.landscape()
        return _ranked(values) if isinstance(values, dict) else cells_figure(values, ("x", "y"))


def pictures_of(family: str | None) -> Pictures:
    return registry.load(registry.PICTURES.get(family or "", Pictures))()


def map_axes(picture: np.ndarray, width: int, height: int, margin: float = 0.0) -> Axes:
    """Axes in which the middle of cell (x, y) is at (x, y). `margin` is inches to the right."""
    inches = min(0.45, 6 / max(width, height))
    figure = Figure((width * inches + margin, height * inches), dpi=90, layout="constrained")
    axes = figure.subplots()
    axes.imshow(picture, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    axes.set_axis_off()
    return axes


def heat_on_map(values: np.ndarray, picture: np.ndarray, agent: tuple[int, int]) -> Figure:
    """Squares smaller than the cells leave the map visible between them."""
    axes = map_axes(picture, len(values), values.shape[1], margin=1.0)
    x, y = np.nonzero(~np.isnan(values))
    sides = np.where((x == agent[0]) & (y == agent[1]), 0.2, 0.62)
    sizes = (sides * 72 * figure_of(axes).get_figheight() / values.shape[1]) ** 2
    return _with_scale(axes, axes.scatter(x, y, sizes, values[x, y], marker="s", linewidths=0))


def cells_figure(values: np.ndarray, labels: tuple[str, str]) -> Figure:
    columns, rows = values.shape
    axes = Figure((5, 1 + min(3.5 * rows / columns, 4)), 90, layout="constrained").subplots()
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.locator_params(integer=True)
    return _with_scale(axes, axes.imshow(values.T, aspect="auto" if columns == 1 else "equal"))


def _ranked(values: dict[State, tuple[float, str | None]]) -> Figure:
    ranked = sorted(values.values(), key=lambda pair: pair[0])
    shown = [ranked[n] for n in np.unique(np.linspace(0, len(ranked) - 1, _MOST_ROWS, dtype=int))]
    axes = Figure((7, 1 + 0.2 * len(shown)), 90, layout="constrained").subplots()
    names = [literal(f"next: {step[:60]}") if step else "no way on" for _, step in shown]
    axes.set_yticks(range(len(shown)), names, fontsize=8)
    axes.set(xticks=[], ylabel=f"{len(shown)} of {len(ranked):,} states")
    return _with_scale(axes, axes.imshow([[value] for value, _ in shown], aspect="auto"))


def _with_scale(axes: Axes, marks: ColorizingArtist) -> Figure:
    figure = figure_of(axes)
    figure.colorbar(marks, ax=axes, shrink=0.85).set_label("Φ", rotation=0, labelpad=10)
    return figure


def figure_of(axes: Axes) -> Figure:
    return cast(Figure, axes.figure)
