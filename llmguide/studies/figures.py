"""Learning curves, performance profiles and achievements, as grids of learners by envs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from llmguide.studies import stats
from llmguide.studies.groups import GUESSED, UNKNOWN, Group, algo_label
from llmguide.studies.panels import SIZE, Column, Grid, Scale
from llmguide.studies.selection import Selection
from llmguide.studies.summary import Summary
from llmguide.studies.tables import compact

# The counts have no common factor, so no two of 60 lines share their dashes and their marker.
_COLOURS = ("#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ((4, 1.5), (), (1, 1.2), (5, 1.2, 1, 1.2), (2, 2))
_MARKERS = "os^DvPX<>*hp"
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "||||")
_MOST_SINGLE_RUNS, _MOST_LINES_WITH_RUNS, _MARKS = 30, 4, 4
_SHARES = Scale(-0.03, 1.03, {0: "0", 0.5: "0.5", 1: "1"})


class _Line(NamedTuple):
    """`number` is its place in the whole study, so that it looks the same in every selection."""

    number: int
    label: str

    @property
    def style(self) -> dict[str, Any]:
        return {
            "color": _COLOURS[self.number % len(_COLOURS)],
            "linestyle": (0, dashes) if (dashes := _DASHES[self.number % len(_DASHES)]) else "-",
            "marker": _MARKERS[self.number % len(_MARKERS)],
            "linewidth": 1.2,
            "markersize": 3.4,
            "markeredgewidth": 0,
        }

    @property
    def fill(self) -> dict[str, Any]:
        hatch = _HATCHES[self.number % len(_HATCHES)]
        return {"facecolor": self.style["color"], "hatch": hatch, "edgecolor": "white", "lw": 0}


def _lines(chosen: Selection) -> dict[tuple[str, str], _Line]:
    """By learner and arm. Text learners are compared with each other, so each has its own."""
    summary = chosen.summary
    arms = list(dict.fromkeys(arm for _, _, arm in summary.groups))
    pairs = [(algo, arm) for algo in chosen.algos for arm in chosen.arms]
    if not summary.has_own_unit:
        by_arm = {arm: _Line(arms.index(arm), chosen.legend(arm)) for arm in chosen.arms}
        return {(algo, arm): by_arm[arm] for algo, arm in pairs}
    every, lines = list(dict.fromkeys(place[1:] for place in summary.groups)), {}
    for algo, arm in pairs:
        learner = summary.groups[next(iter(chosen.envs)), algo, arm].learner
        name = chosen.algos[algo] if learner == algo else algo_label(learner)
        label = ", ".join([name, *[chosen.arms[arm]] * (len(arms) > 1)])
        lines[algo, arm] = _Line(every.index((algo, arm)), label)
    return lines


def _legend(lines: Iterable[_Line]) -> list[tuple[Artist, str]]:
    return [(Line2D([], [], **line.style), line.label) for line in dict.fromkeys(lines)]


def curves_figure(chosen: Selection, metric: str) -> Figure:
    summary, lines = chosen.summary, _lines(chosen)
    view, together = summary.view, summary.has_own_unit
    by_env: dict[str, list[Group]] = {env: [] for env in chosen.envs}
    for group in chosen.groups:
        by_env[group.env] += [group] * bool(group.runs)
    finished = [group for groups in by_env.values() for group in groups]
    threshold = view["threshold"] if metric == view["metric"] else None
    held_out = {group.held_out for group in finished} == {True}
    x = _step_scale(max([view["steps"], *(g.last_step for g in finished)]), view)
    columns = [
        Column(chosen.envs[env] + _caveat(groups, metric), x, _scale(groups, metric, threshold))
        for env, groups in by_env.items()
    ]
    rows = [""] if together else list(chosen.algos.values())
    turned = len(columns) == 1 < len(rows)  # One env's learners lie side by side.
    if turned:
        columns, rows = [columns[0]._replace(title=row) for row in rows], [columns[0].title]
    y_label = f"{'held-out' if held_out else 'evaluation'} {metric.replace('_', ' ')}"
    names = (view.get("unit", "env steps"), y_label, _legend(lines.values()))
    figure, panels = Grid(chosen.width, columns, rows, *names).draw()
    panels = [[axes for (axes,) in panels]] if turned else panels
    few = len(set(lines.values())) <= _MOST_LINES_WITH_RUNS
    for column, groups in zip(panels, by_env.values(), strict=True):
        for group in groups:
            axes = column[0 if together else list(chosen.algos).index(group.algo)]
            _draw_curves(axes, x, group.curves(metric), lines[group.algo, group.arm], few)
    if threshold is not None:
        for axes in figure.axes:
            axes.axhline(threshold, color="#999999", linewidth=0.5, zorder=0)
    return figure


def _caveat(groups: list[Group], metric: str) -> str:
    sources = {group.success_from for group in groups}
    if metric != "success":
        return ""
    return "\n(success unknown)" * (UNKNOWN in sources) or "\n(success guessed)" * (
        GUESSED in sources
    )


def _step_scale(end: float, view: dict[str, Any]) -> Scale:
    if not (first := view.get("first_evaluation")) or first >= end:
        return Scale(0, end, _round_ticks(0, end, 4, whole=True))
    powers = range(math.floor(math.log10(first)), math.ceil(math.log10(end)) + 1)
    for leads in ((1,), (1, 3), (1, 2, 5)):
        ticks = [each for p in powers for lead in leads if first <= (each := lead * 10**p) <= end]
        if len(ticks) >= 3:
            break
    ticks = ticks if len(ticks) > 1 else [first, end]
    return Scale(first, end, {tick: compact(tick) for tick in ticks}, log=True)


def _scale(groups: list[Group], metric: str, threshold: float | None) -> Scale:
    curves = (values for group in groups for _, values in group.curves(metric))
    values = [value for each in curves for value in each]
    values += [] if threshold is None else [threshold]
    values = [value for value in values if abs(value) < 1e100] or [0]
    low, high = min(values), max(values)
    if metric == "success" or (low >= 0 and (0.5 < high <= 1 or high == 0)):
        return _SHARES
    margin = 0.04 * (high - low) if high - low > 1e-4 * abs(high) else 0.1 * abs(high)
    return Scale(low - margin, high + margin, _round_ticks(low - margin, high + margin, 5))


def _round_ticks(low: float, high: float, most: int, whole: bool = False) -> dict[float, str]:
    locator = MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=whole)
    ticks = [float(f"{tick:.12g}") for tick in locator.tick_values(low, high)]
    inside = [tick for tick in ticks if low <= tick <= high] or [low]
    return {tick: compact(tick, 6).replace("-", "−") for tick in inside}


def _draw_curves(
    axes: Axes, x: Scale, curves: list[tuple[list[float], list[float]]], line: _Line, runs: bool
) -> None:
    if not curves:
        return
    # A run that learns its abstraction first has its untrained policy until then, as in its area.
    steps = np.unique(np.concatenate([[x.low], *(own for own, _ in curves)]))
    steps = steps[steps >= x.low]
    values = np.array([np.interp(steps, *curve) for curve in curves])
    if runs and len(curves) > 1:
        singles = [np.column_stack([steps, run]) for run in values[:_MOST_SINGLE_RUNS]]
        thin = LineCollection(singles, colors=line.style["color"], alpha=0.25, linewidths=0.35)
        axes.add_collection(thin, autolim=False)
    band = stats.interval(stats.interquartile_mean, [values.T], np.random.default_rng(0))
    _draw_band(axes, steps, band, line)


def _draw_band(axes: Axes, x: np.ndarray, band: stats.Band, line: _Line) -> None:
    """Each line has its markers at other points, so that lines which coincide still show."""
    middle, low, high = band
    stride = max(1, len(x) // _MARKS)
    start = int(line.number * 0.382 % 1 * stride + stride / 2) % stride
    axes.fill_between(x, low, high, color=line.style["color"], alpha=0.15, linewidth=0)
    axes.plot(x, middle, markevery=(start, stride), clip_on=False, label=line.label, **line.style)


def profile_figure(chosen: Selection) -> Figure:
    """A panel for each learner. An arm is left out of it unless it has runs on every env."""
    summary, lines, levels = chosen.summary, _lines(chosen), np.linspace(0, 1, 101)
    metric, together = summary.view["metric"], summary.has_own_unit
    ranges = {env: _range_of_areas(summary, env) for env in chosen.envs}
    x = Scale(0, 1, {level: f"{level:g}" for level in (0, 0.25, 0.5, 0.75, 1)})
    titles = [""] if together else chosen.algos.values()
    x_label = f"area under the {metric.replace('_', ' ')} curve"
    x_label += ", from an env's worst run (0) to its best (1)" * (metric != "success")
    columns, legend = [Column(title, x, _SHARES) for title in titles], _legend(lines.values())
    figure, panels = Grid(
        chosen.width, columns, [""], x_label, "share of runs above", legend
    ).draw()
    for (algo, arm), line in lines.items():
        strata = [
            (summary.groups[env, algo, arm].areas - low) / (high - low or 1)
            for env, (low, high) in ranges.items()
        ]
        if all(map(len, strata)):
            (axes,) = panels[0 if together else list(chosen.algos).index(algo)]
            _draw_band(axes, levels, stats.profile(strata, levels), line)
    return figure


def _range_of_areas(summary: Summary, env: str) -> tuple[float, float]:
    """Over the whole study, so that choosing arms moves no line."""
    areas = [area for group in summary.finished if group.env == env for area in group.areas]
    return (0, 1) if summary.view["metric"] == "success" or not areas else (min(areas), max(areas))


def achievements_figure(chosen: Selection) -> Figure:
    """Mean success rates over seeds. The scale is logarithmic, as the score is."""
    lines, panels = _lines(chosen), dict[tuple[str, str], list[Group]]()
    for group in (scored := [group for group in chosen.groups if group.rates]):
        panels.setdefault((group.env, group.algo), []).append(group)
    names = list(dict.fromkeys(n for g in scored for rates in g.rates.values() for n in rates))
    x = Scale(0.01, 100, {rate: f"{rate:g}" for rate in (0.01, 0.1, 1, 10, 100)}, log=True)
    spoken: dict[float, str] = {at: name.replace("_", " ")[:24] for at, name in enumerate(names)}
    y = Scale(len(names) - 0.4, -0.6, spoken)
    columns = [Column(f"{chosen.envs[env]}, {chosen.algos[algo]}", x, y) for env, algo in panels]
    drawn = {lines[group.algo, group.arm]: group.scores.mean() for group in scored}
    legend: list[tuple[Artist, str]] = [
        (Patch(**line.fill), line.label + f": score {score:.1f}" * (len(panels) == 1))
        for line, score in drawn.items()
    ]
    height = (len(names) + 0.2) * min(max(1.35 * SIZE, 4.0 * len(drawn)), 20)
    grid = Grid(chosen.width, columns, [""], "% of training episodes", "", legend, height)
    figure, places = grid.draw()
    for (axes,), groups in zip(places, panels.values(), strict=True):
        thickness = 0.84 / len(groups)
        for slot, group in enumerate(groups):
            means = np.mean([[r.get(name, 0) for name in names] for r in group.rates.values()], 0)
            tops = (np.arange(len(names)) - 0.42 + slot * thickness)[means > x.low]
            fill = lines[group.algo, group.arm].fill
            axes.barh(tops, means[means > x.low] - x.low, thickness, x.low, align="edge", **fill)
    return figure
