"""Plays an episode skill by skill."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from llmguide.abstractions.episodes import FIRST_TRAINING_SEED
from llmguide.roles.skills import Skills


class Try(NamedTuple):
    situation: str
    skill: str
    worked: bool


class Episode(NamedTuple):
    seed: int
    tries: list[Try]
    success: bool


Chooser = Callable[[str, Sequence[str], Sequence[Try]], str | None]
"""From the situation, the skills and the tries so far, the next skill. None gives up."""


def play(skills: Skills, seed: int, choose: Chooser, most: int) -> Episode:
    skills.reset(seed)
    tries: list[Try] = []
    while not skills.over and len(tries) < most and (names := skills.names()):
        situation = skills.situation()
        if (name := choose(situation, names, tries)) is None:
            break
        tries.append(Try(situation, name, skills.attempt(name)))
    return Episode(seed, tries, skills.success)


def training_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Any seed under 2**32 is held out from these."""
    while True:
        yield int(rng.integers(FIRST_TRAINING_SEED, 2**63))
