"""Reads a state as quantities, such as so much wood, without knowing what they mean."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from typing import cast

from llmguide.core import State

_NUMBERS = (int, float)

Quantities = dict[Hashable, float]
"""Those that are not 0."""


def quantities(state: State) -> Quantities:
    """A number in a tuple is known by its position, or by the name that it is paired with. Any
    other part counts 1 each time that it occurs. A state with no parts has no quantities.

    >>> quantities((2, 0, "forest", frozenset({("wood", 3)})))
    {((), 0): 2, ((), 'forest'): 1, (((), 3), 'wood'): 3}
    """
    found: Quantities = {}
    _read(state, (), found)
    return found


def _read(whole: object, path: Hashable, found: Quantities) -> None:
    if is_dataclass(whole):
        whole = tuple(getattr(whole, field.name) for field in fields(whole))
    if not isinstance(whole, tuple | bytes | frozenset):
        return
    ordered = not isinstance(whole, frozenset)
    for position, part in enumerate(whole):
        if ordered and isinstance(part, _NUMBERS):
            if part:
                found[path, position] = part
        elif _is_count(part, ordered):
            name, count = cast(tuple, part)
            if count:
                found[path, name] = found.get((path, name), 0) + count
        elif ordered and (isinstance(part, tuple | bytes | frozenset) or is_dataclass(part)):
            _read(part, (path, position), found)
        else:
            found[path, part] = found.get((path, part), 0) + 1


def _is_count(part: object, ordered: bool) -> bool:
    """Whether it is an item of a dict of counts. In a tuple, (2, 3) is more often a position."""
    pair = isinstance(part, tuple) and len(part) == 2 and isinstance(part[1], int)
    return pair and not (ordered and isinstance(cast(tuple, part)[0], _NUMBERS))


def change(before: Quantities, after: Quantities) -> Quantities:
    differences = ((name, after.get(name, 0) - before.get(name, 0)) for name in after | before)
    return {name: difference for name, difference in differences if difference}
