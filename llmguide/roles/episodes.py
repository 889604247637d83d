"""Plays an episode skill by skill."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llmguide.roles.skills import Skills


class Try(NamedTuple):
    """One try at a skill: the situation in words, the skill's name, and whether it worked."""

    situation: str
    skill: str
    worked: bool


class Episode(NamedTuple):
    """The env's seed, the tries in order, and whether it ended in success, if that is known."""

    seed: int
    tries: list[Try]
    success: bool | None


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
