"""Crafter's things and steps in words, both ways."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_SYNONYMS = {
    "collect": "mine|chop|cut|gather|get|harvest|obtain",
    "make": "craft|forge|create",
    "place": "put|set up",
    "defeat": "kill|fight|attack",
    "go to": "(?:return|walk|move|go back) to",
    "wood": "wooden|trees?|logs?",
    "table": "crafting table|workbench",
    "collect drink": "^drink(?: water)?$|collect water",
    "place plant": "(?:plant|place) sapling",
    "wake up": "^sleep$",
    "place table": "(?:make|build) table",
    "place furnace": "(?:make|build) furnace",
}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_FILLER = re.compile(r"\b(?:an?|the|some|more|another|units? of|pieces? of) ")


def spoken(thing: str, count: int = 0) -> str:
    """With an article, unless it is a material. `count` is said for materials, and for several."""
    name = thing.replace("_", " ")
    if "_" not in thing and thing not in ("table", "furnace", "plant"):
        return f"{count} {name}" if count else name
    return f"{count} {name}s" if count > 1 else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def listed(parts: Iterable[str]) -> str:
    *first, last = list(parts) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def step_named(text: str, steps: Sequence[str]) -> str | None:
    """The first of `steps` that `text` names. A count stays, as in "collect 2 wood"."""
    text = _FILLER.sub("", text.replace("_", " "))
    for word, others in _SYNONYMS.items():
        text = re.sub(rf"\b(?:{others})\b", word, text)
    for count, word in enumerate(_NUMBERS, 1):
        text = re.sub(rf"\b{word}\b", str(count), text)
    counted = re.search(r"(?<=collect )([1-9]\d?)x? |[ (]x ?([1-9]\d?)\b", text)
    text = re.sub(r"\b\d+x? ", "", text)
    found = re.search(rf"\b({'|'.join(steps)})s?\b(?! (?:pickaxe|sword))", text)
    if found and counted and found[1].startswith("collect "):
        count = int(counted[1] or counted[2])
        return found[1].replace(" ", f" {count} ") if count > 1 else found[1]
    return found and found[1]
