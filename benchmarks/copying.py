"""Controls that copy words from the model's question, to show how much of the answer is in it.

Each takes the model's place in the same search, sees the same prompt, and knows nothing else.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from llmguide.core import Completion, Message, Scores


@dataclass(frozen=True)
class Copier:
    """Each point that `points(question, step)` gives makes a step a hundred times as likely."""

    points: Callable[[str, str], float]
    name: str = "copy"
    can_score: bool = True

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        question = prompt.splitlines()[-2]  # The last line starts the answer.
        return Scores(tuple(math.log(100) * self.points(question, o.strip()) for o in options))

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        raise NotImplementedError("It only scores steps.")


def missing_thing(question: str, step: str) -> float:
    """For Crafter: get the first thing that the last sentence asks for, or else do what it says."""
    last = question.rstrip(".").rpartition(". ")[2]
    if wanted := re.search(r"(?:gather \d more|still need an?) (.+?)(?:,| and |$)", last):
        verb = "collect" if "gather" in wanted[0] else "(make|place)"
        return bool(re.fullmatch(f"{verb} {wanted[1]}", step))
    return last.replace(" the ", " ").endswith(step)


def shared_words(question: str, step: str) -> float:
    """For grids: a point for each pair of the step's words in the question, less one for others."""
    return sum(1 if " ".join(pair) in question else -1 for pair in pairwise(step.split()))
