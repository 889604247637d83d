"""Plays an episode skill by skill."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from llmguide.roles.skills import Skills


class Score(NamedTuple):
    """How SayCan rated one skill at one try.

    Args:
        say: What the model said: its chance of naming this skill, or an oracle's weight.
        can: The chance that the skill works.
        score: Their product, or 0 for a skill that is ruled out.
        ruled_out: Why it could not be chosen, or "" if it could.
    """

    say: float
    can: float
    score: float
    ruled_out: str = ""


class Try(NamedTuple):
    """One try at a skill. Printed, it shows its scores as a table, with the best first.

    Args:
        situation: The situation before it, in words.
        skill: The name of the skill that was chosen.
        worked: Whether it worked.
        scores: By name, the `Score` of every skill. It is empty for LID.
    """

    situation: str
    skill: str
    worked: bool
    scores: Mapping[str, Score] = {}

    def __str__(self) -> str:
        lines = [self.situation, f"Tried: {self.skill} ({'worked' if self.worked else 'failed'})"]
        if self.scores:
            width = max(map(len, ["skill", *self.scores]))
            lines.append(f"  {'skill':{width}} {'say':>9} {'can':>9} {'score':>9}")
            ranked = sorted(self.scores, key=lambda n: (n != self.skill, -self.scores[n].score))
            for name in ranked:
                *numbers, reason = self.scores[name]
                row = " ".join([f"  {name:{width}}", *(f"{each:9.3g}" for each in numbers)])
                lines.append(f"{row}  ruled out: {reason}" if reason else row)
        return "\n".join(lines)


class Episode(NamedTuple):
    """An episode that was played by skills. Printed, it shows each try.

    Args:
        seed: The seed that the env was reset with.
        tries: Each `Try`, in order.
        success: Whether it ended in success, or None if that is unknown.
    """

    seed: int
    tries: list[Try]
    success: bool | None

    def __str__(self) -> str:
        ending = "unknown" if self.success is None else "yes" if self.success else "no"
        tries = (f"{number}. {each}" for number, each in enumerate(self.tries, 1))
        return "\n\n".join([*tries, f"Seed {self.seed}. Success: {ending}."])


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
