"""A graph's potential, laid out by place where its states have one."""

from __future__ import annotations

from typing import cast

import numpy as np
from matplotlib.figure import Figure

from llmguide.core import Potential
from llmguide.display.pictures import Pictures, cells_figure
from llmguide.shaping.graph.potential import GraphPotential

_WIDEST = 200


class GraphPictures(Pictures):
    def heat_figure(self, potential: Potential) -> Figure:
        values = cast(GraphPotential, potential).landscape()
        if not all(map(_starts_with_row_and_column, values)):
            return super().heat_figure(potential)
        rows, columns = (max(state[axis] for state in values) + 1 for axis in (0, 1))
        cells = np.full((columns, rows), np.nan)
        for (row, column, *_), (value, _) in values.items():
            cells[column, row] = np.fmax(cells[column, row], value)
        return cells_figure(cells, ("state[1]", "state[0]"))


def _starts_with_row_and_column(state: object) -> bool:
    start = state[:2] if isinstance(state, tuple) else ()
    return len(start) == 2 and all(type(n) is int and 0 <= n < _WIDEST for n in start)
