"""Lays a figure out for a page. Text is measured first, so nothing is moved or shrunk later."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from llmguide.studies.selection import wrapped

SIZE = 8.2
"""Of all text, in points. It is over 7 when 5.5 inches are scaled to a plain article's 4.77."""

# Lengths are in points.
_LINE, _PAD, _TICK = 1.25 * SIZE, 3.0, 2.5
_NARROWEST, _LOWEST, _HIGHEST, _PAGE = 64.0, 36.0, 135.0, 7.6 * 72
_HANDLE, _BETWEEN = 2.6, 1.2  # In a legend, as multiples of the text's size.
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "pdf.use14corefonts": False}
_STYLE: Any = {"font.size": SIZE, "text.usetex": False, "text.parse_math": True}
_STYLE |= {"figure.autolayout": False, "figure.constrained_layout.use": False}


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts whatever the rcParams are. Many venues refuse Type 3."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_TRUETYPE):
            super().savefig(*args, **kwargs)


class Scale(NamedTuple):
    """An axis: its ends, and the text at each of its ticks."""

    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def share(self, value: float) -> float:
        """How far along the axis it is."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def thinned(self, length: float, sizes: Sequence[float]) -> dict[float, str]:
        """Every tick, or every second, and so on: as many as texts of these sizes allow."""
        places = [self.share(value) * length for value in self.ticks]
        tens = (
            at for at, value in enumerate(self.ticks) if self.log and math.log10(value) % 1 == 0
        )
        anchor = next(tens, 0)
        for stride in range(1, len(places)):
            first = anchor % stride
            neighbours = ((at - stride, at) for at in range(first + stride, len(places), stride))
            if all(abs(places[b] - places[a]) >= (sizes[a] + sizes[b]) / 2 for a, b in neighbours):
                return dict(list(self.ticks.items())[first::stride])
        return dict(list(self.ticks.items())[-1:])


class Column(NamedTuple):
    title: str
    x: Scale
    y: Scale


def literal(text: str) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def _width(text: str) -> float:
    return _measured(text, FontProperties(size=SIZE))


@lru_cache(4096)
def _measured(text: str, font: FontProperties) -> float:
    """With a little to spare, as hinting moves the letters."""
    return 1.03 * text_to_path.get_text_width_height_descent(text, font, False)[0] if text else 0.0


def _fitted(text: str, room: float) -> str:
    return "\n".join(line for part in text.split("\n") for line in wrapped(part, room, _width))


def _height(*texts: str) -> float:
    return max((_LINE * (text.count("\n") + 1) for text in texts if text), default=0.0)


class _Legend(NamedTuple):
    names: list[str]
    columns: int
    height: float


def _legend(names: list[str], room: float, parts: int) -> _Legend:
    """With the names wrapped to fit `parts` columns. matplotlib fills the longer columns first."""
    entry = (_HANDLE + 0.6 + _BETWEEN) * SIZE
    room += _BETWEEN * SIZE
    names = [_fitted(name, max(room / parts - entry, 8 * SIZE)) for name in names]
    for count in range(len(names), 0, -1):
        short, extra = divmod(len(names), count)
        edges = [at * short + min(at, extra) for at in range(count + 1)]
        columns = [names[edges[at] : edges[at + 1]] for at in range(count)]
        widest = (max(map(_width, "\n".join(each).split("\n"))) for each in columns)
        if sum(widest) + count * entry <= room and count == math.ceil(len(names) / edges[1]):
            break
    return _Legend(names, count, max(sum(_height(name) + 2 for name in each) for each in columns))


@dataclass
class Grid:
    """A panel for each of the `rows` and `columns`. Columns that do not fit go into further bands.

    `width` is in inches. `height` is a panel's, in points, if its shape is not to decide that.
    """

    width: float
    columns: list[Column]
    rows: list[str]
    x_label: str
    y_label: str
    legend: list[tuple[Artist, str]]
    height: float = 0.0

    def draw(self) -> tuple[Figure, list[list[Axes]]]:
        """The figure, and for each column the empty axes of its rows."""
        with matplotlib.rc_context(_STYLE):
            self._lay_out()
            size = (self.width, self._total / 72)
            figure = PaperFigure(size, dpi=200)
            axes = [self._column(figure, place) for place in range(len(self.columns))]
            self._surround(figure)
        return figure, axes

    def _lay_out(self) -> None:
        """Labels on their sides wrap by the panels' height, which their number of lines changes."""
        whole, count = self.width * 72, len(self.columns)
        names = [name for _, name in self.legend]
        legends = (_legend(names, whole - 2 * _PAD, parts) for parts in (1, 2, 3))
        self._legend = min(legends, key=lambda legend: legend.height)
        self._x_label = _fitted(self.x_label, whole - 2 * _PAD)
        self._rows, self._y_label = self.rows, self.y_label
        self._shares_y = all(column.y == self.columns[0].y for column in self.columns)
        y_ticks = max(_width(text) for each in self.columns for text in each.y.ticks.values())
        y_ticks += _TICK + 2 * _PAD
        # A tick's text at the end of an axis sticks out by half.
        overhang = max(_width(text) for each in self.columns for text in each.x.ticks.values()) / 2
        first = max(_width(next(iter(each.x.ticks.values()))) for each in self.columns) / 2
        self._gap = max(overhang + first + 1.5 * _PAD, 0 if self._shares_y else y_ticks + _PAD)
        for _ in range(3):
            self._left = _height(self._y_label) + _PAD + y_ticks
            room = whole - self._left - max(overhang, _height(*self._rows) + _PAD) - _PAD / 2
            most = max(1, int((room + self._gap) / (_NARROWEST + self._gap)))
            bands = math.ceil(count / most)
            self._across = math.ceil(count / bands)
            self._wide = (room + self._gap) / self._across - self._gap
            spill = min(self._gap - 2 * _PAD, 2 * overhang)
            self._titles = [_fitted(column.title, self._wide + spill) for column in self.columns]
            starts = range(0, count, self._across)
            self._heads = [_height(*self._titles[at : at + self._across]) + _PAD for at in starts]
            around = _LINE + _TICK + 2 * _PAD + (len(self.rows) - 1) * _LINE
            below = _height(self._x_label) + self._legend.height + _PAD
            fixed, panels = sum(self._heads) + bands * around + below + _PAD, bands * len(self.rows)
            shapely = min(0.72 * self._wide, _HIGHEST, (_PAGE - fixed) / panels)
            self._high = self.height or max(shapely, _LOWEST)
            self._band = len(self.rows) * self._high + around
            self._total, self._below = fixed + panels * self._high, below
            self._rows = [_fitted(row, self._high + _LINE - _PAD / 2) for row in self.rows]
            self._y_label = _fitted(self.y_label, self._total - below - 2 * _PAD)

    def _column(self, figure: Figure, place: int) -> list[Axes]:
        band, slot = divmod(place, self._across)
        _, x, y = self.columns[place]
        x_ticks = x.thinned(self._wide, [_width(text) + 2 * _PAD for text in x.ticks.values()])
        y_ticks = y.thinned(self._high, [_LINE] * len(y.ticks))
        left = self._left + slot * (self._wide + self._gap)
        top = self._total - _PAD - sum(self._heads[: band + 1]) - band * self._band
        found = []
        for row, name in enumerate(self._rows):
            bottom = top - (row + 1) * self._high - row * _LINE
            corner = self._at(left, bottom)
            axes = figure.add_axes((*corner, *self._at(self._wide, self._high)))
            axes.tick_params(labelsize=SIZE, length=_TICK, width=0.6, pad=2)
            axes.tick_params(labelbottom=row == len(self.rows) - 1)
            axes.tick_params(labelleft=not (slot and self._shares_y))
            if x.log:
                axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(list(x_ticks), [*map(literal, x_ticks.values())])
            axes.set_yticks(list(y_ticks), [*map(literal, y_ticks.values())])
            axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[:].set_linewidth(0.6)
            # Fixed places spare matplotlib measuring every tick each time that it draws.
            axes.set_title("" if row else literal(self._titles[place]), size=SIZE, y=1, pad=4)
            axes.xaxis.set_label_coords(0.5, -0.25)
            axes.yaxis.set_label_coords(-0.25, 0.5)
            if name and (slot == self._across - 1 or place == len(self.columns) - 1):
                beside = self._at(left + self._wide + _PAD, bottom + self._high / 2)
                figure.text(*beside, literal(name), rotation=-90, va="center", ma="center")
            found.append(axes)
        return found

    def _surround(self, figure: Figure) -> None:
        """The axes' labels, and the legend."""
        whole, half = self.width * 72, _width(self._x_label.split("\n")[0]) / 2
        middle = self._left + (self._across * (self._wide + self._gap) - self._gap) / 2
        x, y = self._at(min(middle, whole - half - _PAD), self._below + _PAD / 2)
        figure.supxlabel(literal(self._x_label), x=x, y=y, va="top", size=SIZE)
        x, y = self._at(_PAD / 2, (self._total + self._below) / 2)
        figure.supylabel(literal(self._y_label), x=x, y=y, ma="center", size=SIZE)
        figure.legend(
            [handle for handle, _ in self.legend],
            [*map(literal, self._legend.names)],
            loc="lower center",
            ncols=self._legend.columns,
            frameon=False,
            fontsize=SIZE,
            handlelength=_HANDLE,
            handletextpad=0.6,
            columnspacing=_BETWEEN,
            labelspacing=0.4,
            borderpad=0,
            borderaxespad=0.25,
        )

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return x / self.width / 72, y / self._total
