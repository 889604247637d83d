"""Notices when an abstraction leaves Φ flat over most of the states that an agent visits."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

from llmguide.abstractions.graph.observed import ObservedAbstraction
from llmguide.core import Action, Refinable, State
from llmguide.shaping.graph.paths import PathsToGoal
from llmguide.shaping.observation_keys import observation_key

LEAST_MOVES, WATCHED_STEPS = 100, 20_000
FEW_VIEWS, MANY_VIEWS, COARSE_SHARE = 8, 200, 0.95
"""A view is a distinct observation."""

OPENING = "The potential is flat over most of the states that were visited"
NO_WAY = (
    "The abstraction has no way to the goal from them, or none that llmguide can find",
    "Add the moves that lead on from such states, let the goal hold whatever else the agent has, "
    "and leave out of the state what the goal does not depend on.",
)
TOO_COARSE = (
    "The abstraction does not tell them apart",
    "Put more of the task's progress into its state, or give it a distance=.",
)


class Visit(NamedTuple):
    """`view` is equal for equal observations."""

    state: State
    view: bytes
    potential: float


class Flatness:
    """It counts only steps that change the observation, so an agent that stands still adds nothing.

    A dead end is no fault of the abstraction. So the states with no way count against it only once
    something casts doubt on them: play went on from one to a way or a success, or got into one by
    no move of the abstraction, or the search from one gave up.
    """

    def __init__(self) -> None:
        self.steps = self._moves = self._lost = 0
        self._doubted = self._level = ""
        self._views: set[bytes] = set()
        self._shares: Counter[tuple[State, float]] = Counter()
        self._varied = self._whole = False
        self._warned = False

    @property
    def watching(self) -> bool:
        return not self._warned and self.steps < WATCHED_STEPS

    def add(
        self, paths: PathsToGoal, before: Visit, after: Visit | None, fresh: bool, success: bool
    ) -> None:
        """Note a step.

        Args:
            paths: The episode's.
            before: Where it started.
            after: None if it terminated the episode.
            fresh: Whether its action was another than the last. If not, a new view may be no more
                than a clock's tick.
            success: Whether it ended the episode in success.
        """
        self.steps += 1
        problem, was_lost = paths.problem, paths[before.state].lost
        self._whole |= success or len(paths.on_plan) == 2
        if was_lost and (success or (after and not paths[after.state].lost)):
            self._doubt(paths, before.state, "play went on from there")
        if after is None or after.view == before.view:
            return
        self._moves += 1
        self._varied |= (after.state, after.potential) != (before.state, before.potential)
        if (way := paths[after.state]).lost:
            self._lost += 1
            if way.gave_up:
                self._doubt(paths, after.state, "the search for one gave up")
            elif not self._doubted and after.state != before.state:
                onward = (problem.apply(before.state, a) for a in problem.actions(before.state))
                if after.state not in onward:
                    self._doubt(paths, after.state, "play got there by none of its moves")
        elif fresh and after.view not in self._views:
            self._views.add(after.view)
            # Where each move is one action, a state that lasts is the agent's doing.
            self._shares[after.state, after.potential] += not isinstance(problem, Refinable)
            self._level = self._level or problem.describe(after.state)[:300]

    def _doubt(self, paths: PathsToGoal, state: State, why: str) -> None:
        if not self._doubted:
            self._doubted = f"It has none from [{paths.problem.describe(state)[:300]}], and {why}"

    def verdict(self) -> tuple[tuple[str, str], str] | None:
        """The cause with its fix, and the evidence. None unless Φ is flat."""
        if self._moves < LEAST_MOVES:
            return None
        if self._doubted and self._lost > self._moves / 2:
            share = (
                f"Φ was at its floor after {self._lost / self._moves:.0%} of {self._moves:,} moves"
            )
            return NO_WAY, f"{share}. {self._doubted}."
        views = len(self._views)
        if views >= FEW_VIEWS and self._whole and not self._varied:
            return TOO_COARSE, f"Φ never changed in {self._moves:,} moves, as at [{self._level}]."
        if views >= MANY_VIEWS and (most := max(self._shares.values())) >= COARSE_SHARE * views:
            return TOO_COARSE, f"{most:,} of {views:,} distinct observations are one state to it."
        return None

    def warn_if_flat(self) -> None:
        if self.steps % 50 == 0 and (verdict := self.verdict()):
            self._warned, (cause, fix) = True, verdict[0]
            warnings.warn(
                f"{OPENING}, so the shaping gives no guidance there. {cause}. {fix} "
                "llmguide.audit shows an example.",
                stacklevel=5,
            )


_NEWEST = WeakValueDictionary[int, Flatness]()


def flatness_of(abstraction: ObservedAbstraction) -> Flatness | None:
    """One for an abstraction and its copies, and None for a table, which is the env's own.

    Envs that were wrapped apart with one route share it too, if they start together.
    """
    if abstraction.listed and abstraction.exact:
        return None
    if "flatness" not in abstraction.notes:
        newest = _NEWEST.get(route := id(abstraction.scale))
        shared = _NEWEST[route] = newest if newest and not newest.steps else Flatness()
        abstraction.notes["flatness"] = shared
    return cast(Flatness, abstraction.notes["flatness"])


class EpisodeWatch:
    """Feeds one episode's steps to the `Flatness` of its run."""

    def __init__(self, flatness: Flatness, paths: PathsToGoal) -> None:
        self.flatness, self._paths = flatness, paths
        self._last: Visit | None = None
        self._action: Hashable = None

    def step(self, visit: Visit | None, action: Action, success: bool) -> None:
        key = observation_key(action)
        if self._last is not None:
            self.flatness.add(self._paths, self._last, visit, key != self._action, success)
        self._last, self._action = visit, key
