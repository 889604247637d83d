"""A mission's text as numbers. Nothing but the text is read, so no hidden state gets in."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from llmguide.abstractions.grid.world import AGENT, COLOURS, KINDS, MAX_CLAUSES

_KIND_CODES = {name: code for code, name in KINDS.items()}
_PLACES = ("on your left", "on your right", "in front of you", "behind you")
_VERBS = (
    r"\b(?:go|get) to\b|\breach\b",
    r"\b(?:pick up|fetch|get)\b",
    r"\b(?:open|unlock)\b",
    r"\bput\b",
)
_THING = re.compile(
    rf"\b(?:({'|'.join(COLOURS)}) )?({'|'.join(_KIND_CODES)}|object|room(?!s))\b"
    rf"(?: ({'|'.join(_PLACES)}))?"
)
THING_SIZE = len(KINDS) + len(COLOURS) + len(_PLACES)
CLAUSE_SIZE = len(_VERBS) + 1 + 2 * THING_SIZE

MATCHES_SIZE = (AGENT + 1) * len(COLOURS)
MISSION_SIZE = MAX_CLAUSES * CLAUSE_SIZE


@lru_cache(maxsize=4096)
def mission_code(text: str) -> np.ndarray:
    """A table of MATCHES_SIZE entries, and then MISSION_SIZE features.

    The table has bits for each kind and colour: bit k if clause k names it first, and the next bit
    if any clause names it second. Clauses come in the order in which they are to be done. Each
    has features for its verb, whether it must wait, and the kind, colour and place of two objects.
    """
    code = np.zeros(MATCHES_SIZE + MISSION_SIZE, np.uint8)
    matches = code[:MATCHES_SIZE].reshape(-1, len(COLOURS))
    features = code[MATCHES_SIZE:].reshape(MAX_CLAUSES, CLAUSE_SIZE)
    for index, (clause, waits) in enumerate(_clauses(text.lower())[:MAX_CLAUSES]):
        verb = next((k for k, verb in enumerate(_VERBS) if re.search(verb, clause)), None)
        if verb is not None:
            features[index, verb] = 1
        features[index, len(_VERBS)] = waits
        for order, (colour, noun, place) in enumerate(_THING.findall(clause)[:2]):
            kind = _KIND_CODES.get("door" if noun == "room" else noun)
            kinds = list(KINDS) if kind is None else [kind]
            colours = [COLOURS.index(colour)] if colour else range(len(COLOURS))
            matches[np.ix_(kinds, colours)] |= 1 << (MAX_CLAUSES if order else index)
            own = features[index, len(_VERBS) + 1 + order * THING_SIZE :]
            if kind is not None:
                own[list(KINDS).index(kind)] = 1
            if colour:
                own[len(KINDS) + colours[0]] = 1
            if place:
                own[len(KINDS) + len(COLOURS) + _PLACES.index(place)] = 1
    return code


def has_more_clauses(text: str) -> bool:
    """Than `mission_code` has room for."""
    return len(_clauses(text.lower())) > MAX_CLAUSES


def _clauses(text: str) -> list[tuple[str, bool]]:
    groups = text.split(" after you ")[::-1] if " after you " in text else text.split(" then ")
    return [
        (clause, order > 0)
        for order, group in enumerate(groups)
        for clause in re.split(r",| and\b", group)
        if _THING.search(clause)
    ]
