"""Reads the variables that the user has named, in any of the forms that they can be given in."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from llmguide.abstractions.described.names import (
    MAX_COORDINATES,
    MAX_POINTS,
    Layout,
    check_names,
)
from llmguide.abstractions.user_functions import call
from llmguide.core import InputError, Observation, Record

Source = Callable[[Observation, Record], Mapping[str, object]]
Variables = Source | Mapping[str, int | str | Callable[[Any], object]] | Sequence[str] | None

_AXIS = re.compile(r"(?:(.+?)(?:[ _.]+|(?<=[a-z])(?=[XYZ])))?([xyzXYZ])")
_KINDS = (
    f"a flag, a number, or a point of 2 to {MAX_COORDINATES} numbers, which is None out of sight"
)


class Reader:
    """Turns an observation into one array of numbers. The first observation fixes its form.

    Attributes:
        layout: Of the rows that these numbers go into.
        values: For each variable, where its value or its first coordinate lies in the array.
        is_point: For each variable, whether it is a point.
        coordinates: For each place that the points have in a row, where it lies there, or −1.
    """

    def __init__(self, variables: Variables, obs: Observation, info: Record) -> None:
        self._source = _source_of(variables, obs)
        first = self._first(variables, obs, info)
        self.given_names = list(first)
        check_names(self.given_names)
        sizes = {name: _size_of(name, value) for name, value in first.items()}
        self._plain = [
            name for name, value in first.items() if value is not None and not np.ndim(value)
        ]
        places = {name: [at] for at, name in enumerate(self._plain)}
        self._arrays, self._length = list[tuple[str, int]](), len(places)
        axes = max([3 * (None in sizes.values()), *filter(None, sizes.values())])
        for name in (name for name in first if name not in places):
            room = 1 if sizes[name] == 1 else axes
            self._arrays.append((name, self._length))
            places[name] = list(range(self._length, self._length + room))
            self._length += room
        self._sizes, self._blank = sizes, np.full(self._length, np.nan, np.float32)
        places = _with_joined_axes({name: places[name] for name in first})
        points = {number: at for number, at in enumerate(places.values(), 1) if len(at) > 1}
        if len(points) > MAX_POINTS:
            raise InputError(
                f"FromDescription takes up to {MAX_POINTS} points, not {len(points):,}. Give only "
                "the nearest of each kind."
            )
        self._axes, axes = axes, max(map(len, points.values()), default=0)
        self.layout = Layout(tuple(places), tuple(points), axes)
        self.values = np.array([at[0] for at in places.values()])
        self.is_point = np.array([len(at) > 1 for at in places.values()])
        padded = [[*at, *[-1] * (axes - len(at))] for at in points.values()]
        self.coordinates = np.array(padded, int).ravel()

    def _first(self, variables: Variables, obs: Observation, info: Record) -> Mapping[str, Any]:
        if self._source is not None:
            return self._named(obs, info)
        names: Any = variables
        if len(numbers := _flat(obs)) != len(names):
            raise InputError(
                f"There are {len(names):,} names, and the observation has {len(numbers):,} "
                'entries. Name each entry in order, or name only some, as in {"wood": 3}.'
            )
        return dict(zip(names, numbers.tolist(), strict=True))

    def __call__(self, obs: Observation, info: Record) -> np.ndarray:
        if self._source is None:
            if len(numbers := _flat(obs)) != self._length:
                raise InputError(f"The observation had {self._length} entries, and now has others.")
            return numbers
        named, numbers = self._named(obs, info), self._blank.copy()
        try:
            if self._plain:
                numbers[: len(self._plain)] = itemgetter(*self._plain)(named)
            for name, at in self._arrays:
                if (value := named[name]) is not None:
                    if len(value := value if hasattr(value, "__len__") else [value]) != (
                        size := self._sizes[name] or self._note_size(name, value)
                    ):
                        raise ValueError
                    numbers[at : at + size] = value
            if len(named) == len(self._sizes):
                return numbers
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise InputError(next(self._changes(named), f"Each variable must be {_KINDS}."))

    def _named(self, obs: Observation, info: Record) -> Mapping[str, Any]:
        assert self._source is not None
        if not isinstance(named := call("variables", self._source, obs, info), dict | Mapping):
            raise InputError(
                f"variables(obs, info) must give a dict from names to values, not {named!r:.200}."
            )
        return named

    def _note_size(self, name: str, value: object) -> int:
        """Of a point that was out of sight at first."""
        if not 1 < (size := _size_of(name, value) or 0) <= self._axes:
            raise InputError(
                f"The variable {name!r} was None at first, so it must be a point of 2 to "
                f"{self._axes} numbers, not {value!r:.100}. Give a flag or a number from the start."
            )
        self._sizes[name] = size
        return size

    def _changes(self, named: Mapping[str, object]) -> Iterator[str]:
        for name in sorted(named.keys() ^ self._sizes.keys(), key=str):
            yield (
                f"The variable {name!r} is {'new' if name in named else 'missing'}. Give the same "
                "names at every step, with 0 for a count of none, and None for a point out of "
                "sight."
            )
        for name, value in named.items():
            if value is not None and _size_of(name, value) != self._sizes[name]:
                yield f"The variable {name!r} has changed its kind or its size, to {value!r:.100}."


def _flat(obs: Observation) -> np.ndarray:
    try:
        return np.asarray(obs, np.float32).ravel()
    except (TypeError, ValueError):
        raise InputError(
            f"A list of names is for an observation that is an array of numbers, not {obs!r:.200}. "
            "Pass a function variables(obs, info) that gives a dict from names to values."
        ) from None


def _source_of(variables: Variables, obs: Observation) -> Source | None:
    """None where the observation is the array already."""
    if callable(variables):
        return variables
    if variables is None:
        if not isinstance(obs, Mapping):
            raise InputError(
                "This env's observation is no Dict, so its entries have no names. Give them, as in "
                'FromDescription(sentence, ["wood", "stone"]).'
            )
        variables = [key for key, value in obs.items() if _is_variable(value)]
    if isinstance(variables, Mapping):
        return partial(_picked, variables)
    return partial(_picked, {key: key for key in variables}) if isinstance(obs, Mapping) else None


def _picked(picks: Mapping[str, Any], obs: Observation, info: Record) -> Record:
    entries = [obs] if isinstance(obs, int | np.integer) else obs
    return {name: pick(obs) if callable(pick) else entries[pick] for name, pick in picks.items()}


def _is_variable(value: object) -> bool:
    try:
        array = np.asarray(value)
    except ValueError:  # Its parts have different sizes.
        return False
    return array.dtype.kind in "biuf" and array.ndim <= 1 and 1 <= array.size <= MAX_COORDINATES


def _size_of(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not _is_variable(value):
        raise InputError(
            f"The variable {name!r} must be {_KINDS}, not {value!r:.100}. For a category or a "
            "longer array, give a flag or a number for each of its parts."
        )
    return np.asarray(value).size


def _with_joined_axes(places: dict[str, list[int]]) -> dict[str, list[int]]:
    """Numbers such as "key x" and "key y" become the point "key"."""
    axes: dict[str, dict[str, str]] = defaultdict(dict)
    for name, at in places.items():
        if len(at) == 1 and (found := _AXIS.fullmatch(name)):
            axes[found[1] or "position"][found[2].lower()] = name
    for point, parts in axes.items():
        if {"x", "y"} <= parts.keys() and point not in places:
            places[point] = [places.pop(parts[axis])[0] for axis in sorted(parts)]
    return places
