"""Training curves, by the task's own reward."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from llmguide.studies.panels import literal
from llmguide.training.run import Run

_COLOURS = ("#0072b2", "#d55e00")


def curves_figure(arms: Mapping[str, Sequence[Run]], title: str) -> Figure:
    """One or two arms. With two, it has a legend."""
    figure = Figure((6.4, 3.7), dpi=120 if len(arms) > 1 else 80, layout="constrained")
    axes = figure.subplots()
    for (arm, runs), colour in zip(arms.items(), _COLOURS, strict=False):
        steps = np.linspace(0, max(runs[0].model.num_timesteps, 1), 300)
        curves = np.full((len(runs), len(steps)), np.nan)
        for curve, run in zip(curves, runs, strict=True):
            # Lucky episodes end first, so a curve starts once there is one for each env.
            log, first = run.episodes, run.settings["n_envs"] - 1
            if len(log) > first:
                curve[:] = np.interp(steps, log.steps[first:], log.curve()[first:], left=np.nan)
        axes.plot(steps, curves.T, color=colour, alpha=0.3, linewidth=0.8)
        label = f"{arm} (mean of {len(runs)})"
        axes.plot(steps, curves.mean(0), color=colour, linewidth=2.2, label=label)
    axes.set(title=literal(title), xlabel="env steps", ylabel="task return, last 100 episodes")
    axes.set_xlim(0, steps[-1])
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    if len(arms) > 1:
        axes.legend(frameon=False, loc="center right")
    return figure
