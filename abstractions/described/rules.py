"""What a step needs, as experience or the user has it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from llmguide.abstractions.described.walls import Walls

When = Literal["always", "first", "earlier"]


class Need(NamedTuple):
    """A feature must be at `level` or above.

    Attributes:
        uses: How much of it each rise uses up.
        when: "always" is just before each rise, "first" just before an episode's first, and
            "earlier" at any time before that.
        weight: How much it counts in the potential.
    """

    feature: int
    level: float
    uses: float = 0.0
    when: When = "always"
    weight: float = 1.0


class Approach(NamedTuple):
    """The point `target` must be near to the point `mover`, plus `offset`.

    With no `target`, the mover must be near to the place `offset`.
    """

    mover: int
    target: int | None
    offset: tuple[float, ...] = ()


@dataclass(frozen=True)
class Rule:
    """How one feature rises.

    Attributes:
        gives: By how much it does so at once. It is None for a real number.
    """

    needs: tuple[Need, ...] = ()
    gives: float | None = 1.0
    approach: Approach | None = None


Guesses = dict[int, dict[int, float]]
"""For a variable or the goal: for some others, the chance that it needs them."""


@dataclass(frozen=True)
class Beliefs:
    """What is taken to hold before any experience: a model's guesses, or a saved graph.

    Attributes:
        rules: By feature.
        refuted: The guesses that were given as refuted, each as a variable and its need.
        worth: What the goal pays.
    """

    guesses: Guesses = field(default_factory=dict)
    rules: dict[int, Rule] = field(default_factory=dict)
    refuted: tuple[tuple[int, int], ...] = ()
    walls: Walls | None = None
    worth: float | None = None
