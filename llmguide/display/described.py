"""A learned graph as a column of names, with an arc from each need to what needs it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from llmguide.abstractions.described.graph import THE_GOAL, Edge, LearnedGraph
from llmguide.studies.panels import literal

MOST_NAMES, GUESSES_SHOWN, _LONGEST_NAME = 28, 2, 26
_STYLES: dict[str, tuple[str, Any]] = {
    "confirmed": ("#1a1a1a", "-"),
    "guessed": ("#0072b2", "--"),
    "refuted": ("#d55e00", ":"),
}
_WIDTH, _ROW, _COLUMN = 6.4, 0.27, 1.0
"""In inches: of the figure, of a name's row, and from its middle to where the arcs begin."""

Name = str | None


def graph_figure(graph: LearnedGraph) -> Figure:
    edges = _shown(graph)
    rows = {name: row for row, name in enumerate(_ordered(edges))}
    figure = Figure((_WIDTH, _ROW * len(rows) + 0.9), dpi=100, layout="constrained")
    axes, steps = figure.subplots(), graph.steps()
    axes.set(xlim=(-_WIDTH / 2, _WIDTH / 2), ylim=(len(rows) - 0.4, -0.6))
    axes.set_axis_off()
    axes.set_title(literal(_cut(graph.contents.sentence, 70)), fontsize=10)
    for name, row in rows.items():
        weight = "bold" if name is None else "normal"
        unseen = name in steps and not steps[name].seen
        label = literal(_cut(name or THE_GOAL, _LONGEST_NAME))
        axes.text(
            0, row, label, ha="center", va="center", size=9, weight=weight, alpha=1 - 0.4 * unseen
        )
        for side in (-1, 1):
            axes.plot(side * _COLUMN, row, "o", color="#bbbbbb", markersize=3)
    for edge in edges:
        start, end = rows[edge.need], rows[edge.target]
        side, (colour, dashes) = 1 if edge.status == "confirmed" else -1, _STYLES[edge.status]
        near = side * _COLUMN
        far = near + side * (0.25 + 2.4 * (abs(end - start) / len(rows)) ** 0.7)
        curve = Path(
            [(near, start), (far, start), (far, end), (near, end)],
            [Path.MOVETO, *[Path.CURVE4] * 3],
        )
        style: dict[str, Any] = {
            "color": colour,
            "linestyle": dashes,
            "linewidth": 1.1,
            "mutation_scale": 9,
        }
        axes.add_patch(FancyArrowPatch(path=curve, arrowstyle="-|>", **style))
    keys = [
        Line2D([], [], color=c, linestyle=dashes, label=status)
        for status, (c, dashes) in _STYLES.items()
    ]
    title = "An arrow leads from a need to what needs it"
    figure.legend(
        handles=keys[::-1],
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=9,
        title=title,
        title_fontsize=9,
    )
    return figure


def _cut(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _shown(graph: LearnedGraph) -> list[Edge]:
    """Back from the goal: what is confirmed, and the likeliest guesses about that."""
    needs: dict[Name, list[Edge]] = defaultdict(list)
    for edge in sorted(graph.telling_edges(), key=lambda edge: -(edge.chance or 0)):
        needs[edge.target].append(edge)
    names, shown = list[Name]([None]), dict[tuple[str, Name], Edge]()
    for target in names:
        confirmed = [edge for edge in needs[target] if edge.status == "confirmed"]
        guessed = [edge for edge in needs[target][:GUESSES_SHOWN] if edge.status == "guessed"]
        for edge in confirmed or guessed:
            if edge.need not in names and len(names) < MOST_NAMES:
                names.append(edge.need)
    for target in [*names]:
        for rank, edge in enumerate(needs[target]):
            if not rank and edge.need not in names and len(names) < MOST_NAMES:
                names.append(edge.need)
            if edge.need in names and (rank < GUESSES_SHOWN or edge.status == "confirmed"):
                shown.setdefault((edge.need, target), edge)
    return [edge for edge in shown.values() if edge.need != edge.target]


def _ordered(edges: list[Edge]) -> list[Name]:
    """Each name below those that it needs, with the goal last."""
    order, begun = list[Name](), set[Name]()

    def place(name: Name) -> None:
        begun.add(name)
        own = (e for e in edges if e.target == name and e.status != "refuted")
        for edge in sorted(own, key=lambda edge: edge.status != "confirmed"):
            if edge.need not in begun:
                place(edge.need)
        order.append(name)

    place(None)
    return [*dict.fromkeys(n for e in edges for n in (e.need, e.target) if n not in begun), *order]
