"""A study's page: one file with no scripts, of which only the tables grow with the study."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from llmguide.studies import tables
from llmguide.studies.fairness import UNTUNED, tuning_of
from llmguide.studies.groups import Group, algo_label
from llmguide.studies.methods_text import seeds_in_words
from llmguide.studies.stall_chart import StallChart, stall_chart
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary

MOST_ITEMS = 120
"""Of each list: the arms' cards, their plans, and the runs with no result."""
MOST_GRAPHS = 12
RECORDINGS_BYTES, _LARGEST_GIF, _LONGEST_TEXT = 8 * 2**20, 2 * 2**20, 4000


class Episode(NamedTuple):
    """A recording, as a `gif` in base 64 or as a `text`. With neither, only its `file` is named."""

    seed: int
    file: str
    gif: str = ""
    text: str = ""


class Drawn(NamedTuple):
    """A learned graph, as a `png` in base 64."""

    group: Group
    seed: int
    png: str


class Card(NamedTuple):
    name: str
    group: Group
    stalls: StallChart
    episode: Episode | None


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters.update(learner=algo_label, seeds=seeds_in_words)
    return pages.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))


def page(
    summary: Summary,
    store: Store,
    pictures: dict[str, bytes],
    methods: str,
    graphs: Sequence[Drawn] = (),
) -> str:
    """`pictures` has each figure as a PNG."""
    groups, blocks = summary.finished, dict[tuple[str, str], list[Card]]()
    for card in (cards := list(_cards(groups[:MOST_ITEMS], store))):
        blocks.setdefault((card.group.env, card.group.algo), []).append(card)
    lines = {(group.arm, group.algo): group for group in groups}
    runs = [run for group in groups for run in group.runs.values()]
    plans = {(g.env, g.arm): g.accounts[0]["examples"] for g in groups if g.accounts}
    return _template().render(
        view=summary.view,
        most=MOST_ITEMS,
        problems=summary.problems,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        results=tables.results_table(summary),
        scores=tables.scores_table(summary),
        overall=tables.overall_table(summary),
        metrics=[m for m in summary.metrics if any(group.curves(m) for group in groups)],
        warnings=(warnings := summary.warnings),
        notes=summary.notes[len(warnings) :],
        learners=[tables.learners_table(summary, metric) for metric in summary.metrics],
        anchors=tables.anchors_table(summary),
        blocks=blocks,
        explained=any(card.episode or card.group.first.get("stalls") for card in cards),
        uncarded=len(groups) - len(cards),
        tuning=tables.tuning_table(summary),
        tuned=[(group, tuned) for group in lines.values() if (tuned := tuning_of(group))],
        untuned=UNTUNED,
        methods=methods,
        graphs=graphs,
        undrawn=sum(bool(group.first.get("graph")) for group in groups) - len(graphs),
        roles=tables.roles_table(summary),
        costs=tables.costs_table(summary),
        plans=list(plans.items()),
        arms=list(lines.values()),
        setups=sorted({json.dumps({**run["versions"], **run["hardware"]}) for run in runs}),
    )


def _cards(groups: list[Group], store: Store) -> Iterator[Card]:
    room = RECORDINGS_BYTES
    for group in groups:
        episode = _episode(group, store, min(room, _LARGEST_GIF))
        room -= len(episode.gif) * 3 // 4 if episode else 0
        learner = f", with {algo_label(group.learner)}" * (group.learner != group.algo)
        yield Card(group.label + learner, group, stall_chart(group), episode)


def _episode(group: Group, store: Store, room: int) -> Episode | None:
    """A link is not followed, since the page is for sharing and it may lead to any file."""
    files = ((seed, store.recording(key)) for seed, key in group.keys.items())
    seed, file = next(((seed, file) for seed, file in files if file), (0, None))
    if file is None or file.is_symlink() or file.parent.is_symlink():
        return None
    episode = Episode(seed, file.relative_to(store.folder).as_posix())
    try:
        with file.open("rb") as stream:
            data = stream.read(max(room, 0) + 1 if file.suffix == ".gif" else _LONGEST_TEXT + 1)
    except OSError:
        return episode
    if file.suffix != ".gif":
        more = "\n…" * (len(data) > _LONGEST_TEXT)
        return episode._replace(text=data[:_LONGEST_TEXT].decode("utf-8", "replace") + more)
    fits = len(data) <= room and data.startswith(b"GIF8")
    return episode._replace(gif=base64.b64encode(data).decode()) if fits else episode
