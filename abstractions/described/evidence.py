"""What experience has shown so far, in a size that does not grow."""

from __future__ import annotations

import numpy as np

from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.recorder import Stretch

BLOCK = 16
"""The *latest* events of a feature are those of its last two blocks, of up to so many each."""
PLACES_KEPT = 24
_SAMPLE_NUMBERS = 2**20


class Evidence:
    """A feature's *event* is the step of an episode at which it first rises above its start.

    What holds just before every event may be a need of that feature, and one event without it
    shows that it is none. So minima are all that has to be kept.

    Attributes:
        seen: For each feature, its events.
        always: For each feature, the least of each feature and of each highest value, before them.
        again: The least of each feature before its later rises in an episode.
        again_seen: The stretches that had such a rise.
        gives: Its least rise at an event.
        places: The points before its last events.
        least: For each feature, its least value anywhere.
        whole: For each variable, whether it has always been a whole number.
        dry: The episodes since the last success.
    """

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.layout, self._rng, size, count = layout, rng, layout.size, 2 * layout.size
        self.steps = self.episodes = self.dry = 0
        self.step_reward, self.goal_worth = 0.0, (0.0, False)
        self.seen, self.again_seen = np.zeros((2, count), int)
        self.gives, self.least = np.full((2, count), np.inf, np.float32)
        self.whole = np.ones(size, bool)
        self.always = np.full((count, 2 * count), np.inf, np.float32)
        self.again = np.full((count, count), np.inf, np.float32)
        self._falls = np.full((2, count, size), np.inf, np.float32)
        self._left = np.full((count, size), -np.inf, np.float32)
        self._has_risen = np.zeros(count, bool)
        self.places = np.full((count, PLACES_KEPT, layout.width - 2 * count), np.nan, np.float32)
        room = int(np.clip(_SAMPLE_NUMBERS // layout.width, 512, 4096))
        self._sample = np.zeros((room, layout.width), np.float32)
        self._reached, self._sampled = np.zeros((room, count), bool), 0

    def add_start(self, row: np.ndarray) -> None:
        """So that there is something to go by before the first step."""
        self._note_values(row[None])
        self._sample[0], self._sampled = row, 1

    def _note_values(self, rows: np.ndarray) -> None:
        size = self.layout.size
        self.least = np.minimum(self.least, rows[:, : 2 * size].min(0))
        self.whole &= (rows[:, :size] == np.rint(rows[:, :size])).all(0)

    def add(self, stretch: Stretch) -> None:
        size, rows = self.layout.size, stretch.rows
        self.episodes += stretch.ending
        self.dry += stretch.ending
        if len(rows) == 1:
            return
        features, start = rows[:, : 2 * size], stretch.start[: 2 * size]
        reached = rows[:, 2 * size : 4 * size] > start
        self.steps += len(rows) - 1
        self._note_values(rows)
        if len(new := np.flatnonzero(reached[-1] & ~reached[0])):
            times = reached[:, new].argmax(0)
            self._add_events(new, times, rows)
        rises = features[1:] > features[:-1]
        self._has_risen |= rises.any(0)
        rises &= reached[:-1]
        if len(later := np.flatnonzero(rises.any(0))):
            times = len(rises) - 1 - rises[::-1, later].argmax(0)
            self.again[later] = np.minimum(self.again[later], features[times])
            self.again_seen[later] += 1
        self._add_to_sample(rows[:-1], reached[:-1])
        if stretch.goal_worth is None:
            self.step_reward = (
                min(stretch.step_reward, 0) if not reached[0, GOAL] else self.step_reward
            )
        else:
            self.goal_worth, self.dry = max(self.goal_worth, stretch.goal_worth), 0

    def _add_events(self, new: np.ndarray, times: np.ndarray, rows: np.ndarray) -> None:
        size, seen, before, after = self.layout.size, self.seen[new], rows[times - 1], rows[times]
        blocks, fresh, each = seen // BLOCK % 2, seen % BLOCK == 0, np.arange(len(new))
        conditions, falls = before[:, : 4 * size], before[:, :size] - after[:, :size]
        real = np.tile(~self.whole, 4)  # It may reach its level in the very step of the event.
        conditions = np.where(real, np.maximum(conditions, after[:, : 4 * size]), conditions)
        # An event says nothing of what rises first at the same step. Either may have come first.
        together = np.zeros((len(new), 2 * size), bool)
        together[:, new] = (times[:, None] == times) & (new < size)
        conditions = np.where(np.tile(together, 2), np.inf, conditions)
        self._left[new] = np.maximum(self._left[new], after[:, :size])
        kept = np.where(fresh[:, None], np.inf, self._falls[blocks, new])
        self._falls[blocks, new] = np.minimum(kept, falls)
        self.always[new] = np.minimum(self.always[new], conditions)
        self.gives[new] = np.minimum(self.gives[new], after[each, new] - before[each, new])
        self.places[new, seen % PLACES_KEPT] = before[:, 4 * size :]
        self.seen[new] += 1

    def _add_to_sample(self, rows: np.ndarray, reached: np.ndarray) -> None:
        """Reservoir sampling (Vitter, 1985), which keeps each step so far with the same chance."""
        room = len(self._sample)
        taken = np.flatnonzero(self._rng.random(len(rows)) < room / self.steps)
        slots = self._sampled + np.arange(len(taken))
        slots = np.where(slots < room, slots, self._rng.integers(room, size=len(taken)))
        self._sample[slots], self._reached[slots] = rows[taken], reached[taken]
        self._sampled = min(self._sampled + len(taken), room)

    @property
    def sample(self) -> np.ndarray:
        """Rows that are drawn from all the steps."""
        return self._sample[: self._sampled]

    def waiting(self, feature: int) -> np.ndarray:
        """For each row of `sample`, whether its episode has yet to have that feature's event."""
        return ~self._reached[: self._sampled, feature]

    def falls(self, feature: int) -> np.ndarray:
        """Each variable's least fall at its latest events. A policy may change to another way."""
        return self._falls[:, feature].min(0)

    def uses(self, feature: int) -> list[int]:
        """The counts and flags that its events use up."""
        return [each for each in self._fallen(feature) if not self._is_left_behind(feature, each)]

    def _fallen(self, feature: int) -> list[int]:
        others = {feature % self.layout.size, GOAL, *self.layout.points}
        fell = np.flatnonzero((self.falls(feature) > 0) & self.whole).tolist()
        return [each for each in fell if each not in others] if self.seen[feature] else []

    def _is_left_behind(self, feature: int, variable: int) -> bool:
        """Like a place or what stands there, it all goes at once, and comes back for nothing."""
        if self._left[feature, variable] > self.least[variable] or not self._has_risen[variable]:
            return False
        if not (inputs := self._fallen(variable)):
            return self.is_flag(variable)
        return bool((self.again[variable, inputs] < self.falls(variable)[inputs]).all())

    def used_up(self) -> set[int]:
        """By the rise of any variable."""
        seen = np.flatnonzero(self.seen[: self.layout.size]).tolist()
        return {each for feature in seen for each in self.uses(feature)}

    @property
    def most(self) -> np.ndarray:
        return -np.roll(self.least, self.layout.size)

    @property
    def ranges(self) -> np.ndarray:
        return self.most - self.least

    def is_flag(self, feature: int) -> bool:
        variable, size = feature % self.layout.size, self.layout.size
        return bool(
            self.whole[variable] and -self.least[size + variable] - self.least[variable] <= 1
        )
