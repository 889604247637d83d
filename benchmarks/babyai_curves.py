"""Draws the runs of `benchmarks.babyai` on the levels where an arm ran out of steps."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.babyai import ARMS, BUDGET, POINTS, THRESHOLD
from benchmarks.babyai_levels import LEVELS
from benchmarks.common import RESULTS, Results

COLOURS = ("#0072B2", "#009E73", "#D55E00")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    path, results = parser.parse_args().picture, Results(RESULTS / "babyai.jsonl")
    table = {"threshold": THRESHOLD, "budget": BUDGET}
    missed = {run["level"] for run in results.find(**table) if run["success"] < run["threshold"]}
    rows = len(missed) // 3 + 1
    figure = Figure(figsize=(10, 2.7 * rows), layout="constrained")
    panels = list(figure.subplots(rows, 3, sharey=True).flat)
    for axes, level in zip(panels, (name for name in LEVELS if name in missed), strict=False):
        for arm, colour in zip(ARMS, COLOURS, strict=True):
            for run in results.find(level=level, arm=arm, **table):
                ended, won = np.array(run["ended"]), np.array(run["won"])
                steps, known = np.arange(1, POINTS + 1) * run["steps"] / POINTS / 1000, ended > 0
                axes.plot(steps[known], 100 * won[known] / ended[known], c=colour, label=arm)
        axes.set(title=level, xlim=0, ylim=(-2, 102))
    lines = {line.get_label(): line for line in panels[0].lines}
    panels[-1].legend(lines.values(), lines, loc="center", frameon=False)
    for spare in panels[len(missed) :]:
        spare.set_axis_off()
    figure.supxlabel("Thousands of steps")
    figure.supylabel("Success in training episodes, %")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
