"""Where along the plan a group's episodes stall, pooled over its seeds, as a few bars."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from llmguide.studies.groups import Group

MOST_BARS, _LONGEST_NAME = 12, 80


class Bar(NamedTuple):
    """`kind` is "stalled", "finished" or "unplanned", and `place` is a step or a range of them."""

    kind: str
    place: str
    name: str
    episodes: int


class StallChart(NamedTuple):
    """The bars share out the `episodes`. `verdict` says the main thing, or why there are none."""

    verdict: str
    episodes: int = 0
    bars: tuple[Bar, ...] = ()


def stall_chart(group: Group) -> StallChart:
    found = [run.get("stalls") for run in group.runs.values()]
    measured = [each for each in found if isinstance(each, dict) and each["episodes"]]
    if not measured:
        reason = next((each for each in found if each and isinstance(each, str)), "")
        reason = reason[:500].rstrip(".") or "these runs have no record of them"
        return StallChart(f"Stalls were not measured: {reason}.")
    length = max(len(each["steps"]) for each in measured)
    names, stalled = [Counter[str]() for _ in range(length)], [0] * length
    for place, step in (each for run in measured for each in enumerate(run["steps"])):
        names[place].update(step["names"])
        stalled[place] += step["stalled"]
    episodes, finished, unplanned = (
        sum(each[key] for each in measured) for key in ("episodes", "finished", "unplanned")
    )
    size = math.ceil(length / MOST_BARS) or 1
    spans = (range(start, min(start + size, length)) for start in range(0, length, size))
    bars = [_bar(span, names, stalled) for span in spans]
    bars += [Bar("unplanned", "", "failed, with no plan", unplanned)] * bool(unplanned)
    verdict = f"{finished:,} of {episodes:,} episodes finished."
    if any(stalled):
        worst = stalled.index(max(stalled))
        verdict += (
            f" The worst step is {worst + 1}, where {stalled[worst]:,} stalled: "
            f"{_name(names[worst])}."
        )
    if len(measured) < len(found):
        verdict += f" Only {len(measured)} of {len(found)} runs were measured."
    return StallChart(verdict, episodes, (*bars, Bar("finished", "", "finished", finished)))


def _bar(span: range, names: list[Counter[str]], stalled: list[int]) -> Bar:
    """A range of steps is named after the one where most episodes stall."""
    total, worst = sum(stalled[place] for place in span), max(span, key=stalled.__getitem__)
    if len(span) == 1:
        return Bar("stalled", str(worst + 1), _name(names[worst]), total)
    name = f"most at {worst + 1}: {_name(names[worst])}" * bool(total)
    return Bar("stalled", f"{span[0] + 1}–{span[-1] + 1}", name, total)


def _name(names: Counter[str]) -> str:
    """The commonest, since plans can differ by level."""
    name = max(names, key=names.__getitem__, default="unnamed")
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return name + f" (or {len(names) - 1:,} more, by level)" * (len(names) > 1)
