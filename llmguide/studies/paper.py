"""What `Summary.figure` and `Summary.latex` do. They find this module through the registry."""

from __future__ import annotations

from matplotlib.figure import Figure

from llmguide.arguments import unknown
from llmguide.studies.figures import achievements_figure, curves_figure, profile_figure
from llmguide.studies.latex import latex
from llmguide.studies.selection import Selection

__all__ = ["Selection", "figure", "figure_names", "latex"]


def figure_names(chosen: Selection) -> list[str]:
    scored = any(group.rates for group in chosen.groups)
    return list(dict.fromkeys([*chosen.summary.metrics, "profile", *["achievements"] * scored]))


def figure(chosen: Selection, name: str | None = None) -> Figure:
    name = chosen.summary.view["metric"] if name is None else name
    if name in (*chosen.summary.metrics, chosen.summary.view["metric"]):
        return curves_figure(chosen, name)
    if name not in (names := figure_names(chosen)):
        raise unknown("metric", name, names)
    return profile_figure(chosen) if name == "profile" else achievements_figure(chosen)
