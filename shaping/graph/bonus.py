"""MEDIC's reward for reaching a plan's states. It is NOT policy-invariant."""

from __future__ import annotations

from collections.abc import Set

from llmguide.abstractions.graph.observed import ObservedState
from llmguide.core import State

SUBGOAL_BONUS = 0.5


class SubgoalBonus:
    """Pays once in an episode for each of the plan's states, and never takes it back."""

    def __init__(self, states: Set[State]) -> None:
        self._unpaid = set(states)

    def __call__(self, seen: ObservedState | None, action: object, reward: float) -> float:
        if seen is None or seen.state not in self._unpaid:
            return 0.0
        self._unpaid.remove(seen.state)
        return SUBGOAL_BONUS
