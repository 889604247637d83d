"""The exact best play of a game in which questions narrow down a secret."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache

Secrets = tuple[int, ...]
WIN = "Correct."


class Deduction:
    """`answers` has, for each question, its answer under each secret. All but `WIN` cost 1."""

    def __init__(self, answers: Mapping[str, Sequence[str]]) -> None:
        self.answers = answers
        self._kinds = {(WIN in row, len({*row} - {WIN})) for row in answers.values()}
        self.solve = cache(self._solve)
        self._bound, self._shared = cache(self._lower_bound), cache(self._shared_bound)

    def narrowed(self, secrets: Secrets, question: str, answer: str) -> Secrets:
        return tuple(each for each in secrets if self.answers[question][each] == answer)

    def _solve(self, secrets: Secrets) -> tuple[float, str]:
        """The least total cost over `secrets`, and its question, by branch and bound."""
        options = []
        for question, row in self.answers.items():
            parts: dict[str, Secrets] = {}
            for secret in secrets:
                if row[secret] != WIN:
                    parts[row[secret]] = (*parts.get(row[secret], ()), secret)
            if secrets not in parts.values():
                bound = sum(len(part) + self._bound(len(part)) for part in parts.values())
                options.append((bound, question, list(parts.values())))
        best = math.inf, ""
        for bound, question, left in sorted(options, key=lambda option: option[0]):
            if bound >= best[0]:
                break
            best = min(best, (sum(len(part) + self.solve(part)[0] for part in left), question))
        return best

    def _lower_bound(self, count: int) -> float:
        """The cost if some question always split the secrets as well as its kind can."""
        if count <= 1:
            return 0
        return min(
            count - wins + self._shared(count - wins, min(ways, count), count - 1)
            for wins, ways in self._kinds
        )

    def _shared_bound(self, count: int, ways: int, largest: int) -> float:
        if not (count and ways):
            return math.inf if count else 0
        sizes = range(math.ceil(count / ways), min(count, largest) + 1)
        bounds = (self._bound(size) + self._shared(count - size, ways - 1, size) for size in sizes)
        return min(bounds, default=math.inf)
