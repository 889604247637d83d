"""From what a run knows to a `LearnedGraph`, and from that to what another run starts with."""

from __future__ import annotations

from typing import cast

import numpy as np

from llmguide.abstractions.described.evidence import Evidence
from llmguide.abstractions.described.graph import (
    GraphFile,
    LearnedGraph,
    NearEntry,
    NeedEntry,
    StepEntry,
    WallsEntry,
)
from llmguide.abstractions.described.induction import landmarks
from llmguide.abstractions.described.knowledge import Knowledge
from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.rules import Approach, Beliefs, Guesses, Need, Rule, When
from llmguide.abstractions.described.walls import Walls
from llmguide.arguments import unknown
from llmguide.core import InputError

UNSTATED_CHANCE = 0.5


def graph_of(sentence: str, knowledge: Knowledge) -> LearnedGraph:
    layout, beliefs, size = knowledge.layout, knowledge.beliefs, knowledge.layout.size
    known = {*np.flatnonzero(knowledge.evidence.seen).tolist(), *beliefs.rules, *beliefs.guesses}
    rises = {each: _step(knowledge, each) for each in sorted({GOAL, *known}) if each < size}
    needed = {need.feature for each in rises for need in knowledge.rule(each).needs}
    walls = knowledge.walls
    return LearnedGraph(
        GraphFile(
            sentence=sentence,
            goal=rises.pop(GOAL),
            rises={layout.name(each): step for each, step in rises.items()},
            falls={layout.name(f): _step(knowledge, f) for f in sorted(known & needed) if f > size},
            worth=knowledge.worth if knowledge.evidence.seen[GOAL] else beliefs.worth,
            walls=None if walls is None else _walls_entry(layout, walls),
        )
    )


def _step(knowledge: Knowledge, feature: int) -> StepEntry:
    layout, beliefs, rule = knowledge.layout, knowledge.beliefs, knowledge.rule(feature)
    chances = beliefs.guesses.get(feature, {})
    needs = [
        NeedEntry(
            name=layout.name(need.feature),
            chance=chances.get(need.feature),
            at_least=round(need.level, 6) if need.feature < layout.size else None,
            at_most=round(0 - need.level, 6) if need.feature >= layout.size else None,
            uses=need.uses,
            when=need.when,
        )
        for need in rule.needs
    ]
    settled, near = {need.feature % layout.size for need in rule.needs}, None
    if rule.approach is not None:
        mover, target, offset = rule.approach
        to = None if target is None else layout.point_name(target)
        near = NearEntry(point=layout.point_name(mover), to=to, offset=list(offset))
        settled |= {layout.points[each] for each in (mover, target) if each is not None}
    given = [need.feature % layout.size for need in beliefs.rules.get(feature, Rule()).needs]
    refuted = [need for subject, need in beliefs.refuted if subject == feature]
    earlier = landmarks(knowledge.evidence, feature)
    for other in dict.fromkeys([*chances, *given, *refuted, *earlier * (feature == GOAL)]):
        if other not in settled:
            entry = {"name": layout.name(other), "chance": chances.get(other)}
            if other in earlier:
                entry["when"] = "earlier"
            elif other in refuted or _was_lacking(knowledge.evidence, feature, other):
                entry["status"] = "refuted"
            elif _came_together(knowledge.evidence, feature, other):
                entry["when"] = "together"
            else:
                entry["status"] = "guessed"
            needs.append(NeedEntry.model_validate(entry))
    seen = int(knowledge.evidence.seen[feature])
    return StepEntry(seen=seen, gives=rule.gives, needs=needs, near=near)


def _was_lacking(evidence: Evidence, feature: int, other: int) -> bool:
    """At some event of the feature. A thing that is always there cannot be tested."""
    least = evidence.least[other]
    lacked = evidence.always[feature, 2 * evidence.layout.size + other] <= least
    return bool(lacked and (least <= 0 or evidence.most[other] > least))


def _came_together(evidence: Evidence, feature: int, other: int) -> bool:
    return bool(evidence.seen[feature] and evidence.always[feature, other] == np.inf)


def _walls_entry(layout: Layout, walls: Walls) -> WallsEntry:
    rows = walls.tolls.reshape(-1, walls.tolls.shape[2]).astype(int).tolist()
    return WallsEntry(
        point=layout.point_name(walls.point),
        corner=walls.corner,
        cell=walls.cell,
        tolls=[" ".join(map(str, row)) for row in rows],
    )


def beliefs_of(graph: LearnedGraph, layout: Layout) -> Beliefs:
    contents, size = graph.contents, layout.size
    numbers = {name: number for number, name in enumerate(layout.names, 1)}

    def number(name: str) -> int:
        if name not in numbers:
            raise unknown("variable in the graph", name, numbers)
        return numbers[name]

    def point(name: str) -> int:
        if number(name) not in layout.points:
            raise InputError(
                f"The graph takes {name!r} for a point, and it is none. Mend the graph."
            )
        return layout.points.index(number(name))

    def need_of(entry: NeedEntry) -> Need:
        when = cast(When, entry.when)
        if entry.at_most is not None:
            return Need(size + number(entry.name), -entry.at_most, 0.0, when)
        level = entry.uses or 1.0 if entry.at_least is None else entry.at_least
        return Need(number(entry.name), level, entry.uses, when)

    steps = {GOAL: contents.goal} | {number(name): step for name, step in contents.rises.items()}
    steps |= {size + number(name): step for name, step in contents.falls.items()}
    guesses: Guesses = {}
    rules, refuted, walls = {}, [], None
    for feature, step in steps.items():
        for entry in step.needs:
            other = number(entry.name)
            if entry.status == "refuted":
                refuted.append((feature, other))
            elif entry.status == "guessed" or entry.chance is not None:
                chance = UNSTATED_CHANCE if entry.chance is None else entry.chance
                guesses.setdefault(feature % size, {})[other] = chance
        confirmed = (entry for entry in step.needs if entry.status == "confirmed")
        needs = tuple(need_of(entry) for entry in confirmed if entry.when != "together")
        approach = None
        if near := step.near:
            target = None if near.to is None else point(near.to)
            approach = Approach(point(near.point), target, tuple(near.offset))
            if len(near.offset) > layout.axes or not (near.to or near.offset):
                raise InputError(
                    f'The graph must say what {near.point!r} is near: another point as "to", or a '
                    'place as "offset", with as many numbers as the point has.'
                )
        if needs or approach or step.seen or step.gives != 1:
            rules[feature] = Rule(needs, step.gives, approach)
    if given := contents.walls:
        tolls = np.array([row.split() for row in given.tolls], float)
        walls = Walls(
            point(given.point), given.corner, given.cell, tolls.reshape(2, -1, tolls.shape[1])
        )
    return Beliefs(guesses, rules, tuple(refuted), walls, contents.worth)
