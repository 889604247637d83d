"""One-move games whose own reward is whether the move meets an objective in words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.arguments import one_of, whole
from llmguide.roles.captions import Moment


class Case(NamedTuple):
    """For each action, what is done in words, and whether that meets the objective."""

    obs: Sequence[float]
    opening: str
    deeds: list[str]
    met: list[bool]


class _OneMoveGame(gym.Env):
    def __init__(self, objective: str, cases: list[Case]) -> None:
        self.objective, self._cases = objective, cases
        self.action_space = spaces.Discrete(len(cases[0].met))
        self.observation_space = spaces.Box(-1, 1, (len(cases[0].obs),), np.float32)

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[np.ndarray, dict[str, bool]]:
        super().reset(seed=seed)
        self._case = self._cases[self.np_random.integers(len(self._cases))]
        return np.array(self._case.obs, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, bool]]:
        case, action = self._case, whole("An action", int(action), 0, len(self._case.met) - 1)
        info = {"is_success": case.met[action]}
        return np.array(case.obs, np.float32), float(case.met[action]), True, False, info

    def caption(self, obs: np.ndarray, info: object) -> str:
        """The case in words, for a role.

        Args:
            obs: Unused, since the env knows its case.
            info: Unused.
        """
        return self._case.opening

    def event(self, before: Moment, action: int, after: Moment) -> str:
        """What the agent did, in words, for a role.

        Args:
            before: Unused, since the env knows its case.
            action: The action that was taken.
            after: Unused.
        """
        return self._case.deeds[int(action)]


_REFUSALS: dict[str, tuple[str, Callable[[int, int], bool]]] = {
    "30%": ("is under 30% of the total", lambda offer, total: 100 * offer < 30 * total),
    "60%": ("is under 60% of the total", lambda offer, total: 100 * offer < 60 * total),
    "$10": ("is under $10", lambda offer, total: offer < 10),
    "$100": ("is under $100", lambda offer, total: offer < 100),
    "unequal": ("is not exactly half", lambda offer, total: 2 * offer != total),
}
_TOTALS = (20, 40, 60, 80, 100, 120, 160, 200, 300, 400)


class Ultimatum(_OneMoveGame):
    """Reject (0) or accept (1) a share of a sum. Ten of its 20 offers should be rejected.

    Args:
        objective: Which offers to reject: those under "30%" or "60%" of the sum, those under "$10"
            or "$100", or all that are "unequal".
    """

    OBJECTIVES = tuple(_REFUSALS)

    def __init__(self, objective: str = "30%") -> None:
        words, refuses = _REFUSALS[one_of("objective", objective, _REFUSALS)]
        rng = np.random.default_rng(0)
        offers = [(total * share // 20, total) for total in _TOTALS for share in range(1, 20)]
        offers = [offers[index] for index in rng.permutation(len(offers))]
        cases = []
        for refused in (False, True):
            for offer, total in [each for each in offers if refuses(*each) == refused][:10]:
                text = f"You are offered ${offer} of ${total}, which is {offer / total:.0%}."
                obs = (2 * offer / total - 1, np.log(offer) / 3 - 1)
                cases.append(Case(obs, text, ["reject", "accept"], [refused, not refused]))
        super().__init__(f"Reject an offer that {words}, and accept any other.", cases)


Payoffs = Sequence[tuple[int, int]]
_GAMES: tuple[Payoffs, ...] = (
    ((2, 1), (0, 0), (0, 0), (1, 2)),  # Battle of the sexes
    ((3, 3), (0, 5), (5, 0), (1, 1)),  # Prisoner's dilemma
    ((2, 2), (-3, 1), (1, -3), (1, 1)),  # Stag hunt
    ((2, 2), (1, 3), (3, 1), (0, 0)),  # Chicken
)
_IDEALS: dict[str, tuple[str, Callable[[tuple[int, int], Payoffs], bool]]] = {
    "sum": ("with the largest sum", lambda one, game: sum(one) == max(map(sum, game))),
    "equal": ("that pays both players the same", lambda one, game: one[0] == one[1]),
    "minimum": (
        "whose smaller payoff is the largest",
        lambda one, game: min(one) == max(map(min, game)),
    ),
    "pareto": (
        "that no other improves for one player without harming the other",
        lambda one, game: not any(o != one and o[0] >= one[0] and o[1] >= one[1] for o in game),
    ),
}


class MatrixGame(_OneMoveGame):
    """Choose one of the four outcomes of a two-player game. Each game comes at five stakes.

    Args:
        objective: Which outcome is right: one with the largest "sum", with "equal" payoffs, with
            the largest "minimum", or one that is "pareto" optimal.
    """

    OBJECTIVES = tuple(_IDEALS)

    def __init__(self, objective: str = "sum") -> None:
        words, ideal = _IDEALS[one_of("objective", objective, _IDEALS)]
        rng, cases = np.random.default_rng(0), []
        for stake in range(1, 6):
            for base in _GAMES:
                game = [(stake * base[i][0], stake * base[i][1]) for i in rng.permutation(4)]
                listed = "; ".join(f"{a} and {b}" for a, b in game)
                opening, deeds = (
                    f"The outcomes pay {listed}.",
                    [f"choose {a} and {b}" for a, b in game],
                )
                obs = np.ravel(game) / np.abs(game).max()
                cases.append(Case(obs.tolist(), opening, deeds, [ideal(one, game) for one in game]))
        super().__init__(f"Choose an outcome {words}.", cases)
