"""Learning curves and achievements, with a panel for each env and learner."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from llmguide.studies import stats
from llmguide.studies.summary import GUESSED, UNKNOWN, Group, Summary, algo_label

_COLOURS = ("#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES: Any = ("-", "--", ":")
_MOST_SINGLE_RUNS = 30


def literal(text: str) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def curves_figure(summary: Summary, metric: str) -> Figure:
    """Text learners are compared with each other, so they share their task's panel."""
    panels: dict[str, dict[str, Group]] = {}
    labels: dict[str, str] = {}
    for group in summary.groups.values():
        title, line = f"{group.env}, {algo_label(group.algo)}", group.arm
        if summary.has_own_unit:
            title, line = group.env, summary.line(group.algo, group.arm)
        panels.setdefault(title, {})[line] = group
        labels[line] = (
            group.label if group.runs and not summary.has_own_unit else labels.get(line, line)
        )
    styles = {
        line: Line2D([], [], color=_COLOURS[n % 7], linestyle=_DASHES[n // 7 % 3], linewidth=2)
        for n, line in enumerate(labels)
    }
    learners = 1 if summary.has_own_unit else len({algo for _, algo, _ in summary.groups})
    columns = min(len(panels), 2 if len(panels) == 4 else 4 if learners == 2 else 3)
    rows, width = math.ceil(len(panels) / columns), max(3.8 * columns, 5.5)
    legend_columns = max(
        1, min(len(labels), int(width * 10 / (max(map(len, labels.values())) + 8)))
    )
    height = 2.9 * rows + 0.3 * math.ceil(len(labels) / legend_columns)
    figure = Figure((width, height), dpi=130, layout="constrained")
    for place, (title, groups) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        for line, group in groups.items():
            _draw(axes, group, metric, styles[line])
        if metric == summary.view["metric"] and summary.view["threshold"] is not None:
            axes.axhline(summary.view["threshold"], color="grey", linestyle=":", linewidth=0.8)
        shown = [group for group in groups.values() if group.runs] or list(groups.values())
        axes.set_title(literal(title) + _caveat(shown, metric), fontsize=9)
        played = "held-out" if all(group.held_out for group in shown) else "evaluation"
        unit, end = summary.view.get("unit", "env steps"), max(each.last_step for each in shown)
        axes.set(xlabel=unit, ylabel=f"{played} {metric.replace('_', ' ')}", xlim=(0, end))
        if metric == "success":
            axes.set_ylim(-0.02, 1.02)
        if first := summary.view.get("first_evaluation"):
            axes.set(xlim=(first, end * 1.01), xscale="log")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    names = [literal(label) for label in labels.values()]
    where: Any = {"loc": "outside lower center", "ncols": legend_columns, "frameon": False}
    figure.legend(list(styles.values()), names, **where)
    return figure


def achievements_figure(summary: Summary) -> Figure:
    """Mean success rates over seeds. The scale is logarithmic, as the score is."""
    panels: dict[tuple[str, str], list[Group]] = {}
    for group in summary.scored:
        panels.setdefault((group.env, group.algo), []).append(group)
    arms = list(dict.fromkeys(group.arm for group in summary.groups.values()))
    figure = Figure((10, 3.6 * len(panels)), dpi=130, layout="constrained")
    for place, ((env, algo), groups) in enumerate(panels.items()):
        axes, width = figure.add_subplot(len(panels), 1, place + 1), 0.84 / len(groups)
        names = list(next(iter(groups[0].rates.values())))
        for slot, group in enumerate(groups):
            means = np.mean([[r.get(name, 0) for name in names] for r in group.rates.values()], 0)
            style: Any = {"color": _COLOURS[arms.index(group.arm) % 7], "align": "edge"}
            style["hatch"] = ("", "///", "...")[arms.index(group.arm) // 7]
            label = literal(f"{group.label}: {group.scores.mean():.1f}")
            axes.bar(
                np.arange(len(names)) - 0.42 + slot * width, means, width, label=label, **style
            )
        axes.set(ylim=(0.01, 100), yscale="log", xlim=(-0.6, len(names) - 0.4))
        axes.set_yticks([0.01, 0.1, 1, 10, 100], ["0.01", "0.1", "1", "10", "100"])
        spoken = [literal(name.replace("_", " ")) for name in names]
        axes.set_xticks(range(len(names)), spoken, rotation=40, ha="right", fontsize=8)
        axes.set_ylabel("% of training episodes")
        axes.set_title(literal(f"{env}, {algo_label(algo)}"), fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        where: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        axes.legend(title="arm: score", fontsize=8, title_fontsize=8, **where)
    return figure


def _caveat(groups: list[Group], metric: str) -> str:
    sources = {group.success_from for group in groups if group.runs}
    if UNKNOWN in sources:
        return "\nsuccess is unknown"
    return f"\nsuccess may be {GUESSED}" if metric == "success" and GUESSED in sources else ""


def _draw(axes: Axes, group: Group, metric: str, style: Line2D) -> None:
    curves = group.curves(metric)
    if not curves:
        return
    # A run that learns its abstraction first has its untrained policy until then, as in its area.
    steps, colour = np.unique(np.concatenate([[0], *(own for own, _ in curves)])), style.get_color()
    values = np.array([np.interp(steps, *curve) for curve in curves])
    middle, low, high = stats.interval(
        stats.interquartile_mean, [values.T], np.random.default_rng(0)
    )
    singles = [np.column_stack([steps, run]) for run in values[:_MOST_SINGLE_RUNS]]
    axes.add_collection(LineCollection(singles, colors=colour, alpha=0.25, linewidths=0.6))
    axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.plot(steps, middle, color=colour, linestyle=style.get_linestyle(), linewidth=2)
