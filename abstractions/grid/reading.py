"""Finds the sub-goal that a model's own words stand for."""

from __future__ import annotations

import re
from functools import cache
from itertools import product

from minigrid.core.constants import COLOR_TO_IDX

from llmguide.abstractions.grid.colours import colour_name
from llmguide.abstractions.grid.names import NEXT_TO, OWN_VERBS, VERBS, ObjectNames
from llmguide.abstractions.grid.world import GO_TO, KINDS, LET_GO, OPEN, PICK_UP, PUT, members

_VERB = re.compile(
    r"\b(?:(?P<go>(?:go|walk|move|get|head|navigate|proceed) ?(?:\w+ )?to(?:wards?)?|reach)"
    r"|(?P<pick>pick ?up|pick|grab|take|get|fetch|collect)"
    r"|(?P<open>open|unlock|toggle)"
    r"|(?P<put>put|place|move|drop))\b"
)
_GROUPS = {"go": GO_TO, "pick": PICK_UP, "open": OPEN, "put": PUT}
_BESIDE = re.compile(r"\b(?:next to|near|beside|adjacent to)\b")
_WORK = re.compile(
    r"\b(?:(?P<go>(?:step|stand|walk|go|move) (?:on|onto|over))"
    r"|toggle|press|push|pull|flip|flick|hit|activate|trigger|use|(?:turn|switch) on)\b"
)
_SWITCHES = ("switch", "lever", "button", "plate")
_OTHER_COLOURS = ("black", "white", "orange", "pink", "brown", "gold", "golden", "silver")
_NEGATION = re.compile(r"\b(?:not|cannot|never|unable)\b|n['\u2019]t\b")


def negated(text: str) -> bool:
    return bool(_NEGATION.search(text))


def readings(text: str, names: ObjectNames, hand: int) -> list[str]:
    """The phrases that `text` may mean. An object that the level lacks keeps its name."""
    text = " ".join(re.sub(r"[_()\-]", " ", text).replace("gray", "grey").split())
    text = re.sub(r"\bmove (?=.*\b(?:next to|near|beside)\b)", "put ", text[:400])
    found = _VERB.search(text)
    if any(names.own.values()) and (worked := _worked(text, names, found)):
        return worked
    if found is None or negated(text[: found.start()]):
        return []
    verb, rest = _GROUPS[str(found.lastgroup)], text[found.end() :]
    if verb != PUT:
        return [_phrase(verb, name, names) for name in _named(rest, names)]
    moved, *place = _BESIDE.split(rest, maxsplit=1)
    held = _named(moved, names) or ([names.of[hand]] if hand else [])
    if others := _named(place[0], names) if place else []:
        return [f"{VERBS[PUT]} {one}{NEXT_TO}{other}" for one, other in product(held, others)]
    if found[0] == "drop" or re.search(r"\b(?:down|aside|away)\b", rest):
        return [f"{VERBS[LET_GO]} {name}" for name in held]
    return []


def _phrase(verb: int, name: str, names: ObjectNames) -> str:
    own = names.masks.get(name, 0) & names.own.get(verb, 0)
    return f"{(OWN_VERBS if own else VERBS)[verb]} {name}"


def _worked(text: str, names: ObjectNames, plain: re.Match[str] | None) -> list[str]:
    """The level's own things that `text` works, unless a `plain` verb comes first."""
    found = _WORK.search(text)
    if found is None or negated(text[: found.start()]) or (plain and plain.start() < found.start()):
        return []
    verbs = (GO_TO,) if found["go"] else (OPEN, GO_TO)
    return [
        _phrase(verb, name, names)
        for name, verb in product(_named(text[found.end() :], names), verbs)
        if names.masks.get(name, 0) & names.own[verb]
    ]


@cache
def _noun_pattern(nouns: frozenset[str]) -> re.Pattern[str]:
    listed = "|".join(map(re.escape, sorted(nouns, key=len, reverse=True)))
    lazily = "?" * any(" " in noun for noun in nouns)  # Or "pressure" would be a plate's colour.
    return re.compile(rf"\b(?:(\w+) )?{lazily}({listed})(?: #?(\d{{1,2}}))?\b")


def _named(text: str, names: ObjectNames) -> list[str]:
    """A model may have its own word for a switch."""
    worked = set(members(names.own[GO_TO] | names.own[OPEN]))
    nouns = frozenset((*KINDS.values(), *names.nouns, *_SWITCHES * bool(worked)))
    noun = _noun_pattern(nouns).search(text)
    sets = sorted((names.of[mask] for mask in names.sets), key=len, reverse=True)
    for name in sets:
        if 0 <= text.find(name) <= (noun.start() if noun else len(text)):
            return [name]
    if noun is None:
        return []
    word, kind, number = noun.groups()
    colour = word if word in (*COLOR_TO_IDX, *_OTHER_COLOURS) and kind != "goal" else None
    loose = kind in _SWITCHES and kind not in names.nouns
    alike = [
        names.of[1 << thing]
        for thing, (its_noun, its_colour) in enumerate(zip(names.nouns, names.colours, strict=True))
        if (its_noun == kind or (loose and thing in worked))
        and colour in (None, colour_name(its_colour))
    ]
    if number and len(alike) > 1:
        alike = [name for name in alike if name.endswith(f" {number}")]
    return alike or [" ".join(filter(None, ("the", colour, kind, number)))]
