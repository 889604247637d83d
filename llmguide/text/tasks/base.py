"""What the built-in text tasks share."""

from __future__ import annotations

import copy
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import FIRST_TRAINING_SEED
from llmguide.core import InputError

LONGEST_ACTION = 200
HISTORY = 40
"""The lines that a partly observed task shows."""

Case = TypeVar("Case")
"""What an episode starts from, such as a cell or a secret word."""


class TurnResult(NamedTuple):
    reward: float
    over: bool = False
    success: bool = False


def plain_command(text: str) -> str:
    """A command, whatever its letter case and its last punctuation."""
    return text.lower().rstrip(" .?!")


class TextTask(gym.Env[str, str], ABC, Generic[Case]):
    """An observation is all that the agent reads, and `info["actions"]` lists what it may say.

    A seed picks a case by its remainder, so a run of seeds covers the cases evenly. A task with
    `test_cases` keeps them for the seeds of evaluation, which are those under 2**32.
    """

    rules: str
    cases: Sequence[Case]
    test_cases: Sequence[Case] = ()
    holds_out = False
    """Whether it is certain that training's play never meets one of `test_cases`."""
    sets_is_success = True
    """False in a task with no goal."""
    worst: float
    limit: int
    limit_ends = True
    """Whether the limit is a rule of the game that the agent can see, and so no truncation."""
    noise = 0.5
    """The share of random actions in the offline data."""
    data_episodes = 2000

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Text(20_000, charset=string.printable)
        self.action_space = gym.spaces.Text(LONGEST_ACTION, min_length=0, charset=string.printable)
        self._over = True

    @abstractmethod
    def _start(self, case: Case) -> None: ...

    @abstractmethod
    def _act(self, text: str) -> TurnResult: ...

    @abstractmethod
    def _observe(self) -> str: ...

    @abstractmethod
    def actions(self) -> Sequence[str]: ...

    def expert(self) -> str:
        raise InputError(f"{type(self).__name__} has no best action, as it has no reward.")

    def behaviour(self, rng: np.random.Generator) -> str:
        """The policy that makes the offline data.

        Args:
            rng: The source of its random choices.
        """
        if rng.random() >= self.noise:
            return self.expert()
        actions = self.actions()
        return actions[int(rng.integers(len(actions)))]

    @property
    def best(self) -> float | None:
        """The expert's mean return over the cases that are evaluated, which is the optimum."""
        env, total, count = copy.copy(self), 0.0, len(self.test_cases or self.cases)
        for seed in range(count):
            env.reset(seed=seed)
            while not env._over:
                total += env.step(env.expert())[1]
        return total / count

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[str, dict[str, object]]:
        """Start an episode.

        Args:
            seed: Its remainder picks the case. Left out, one of training's is drawn.
            options: Unused.
        """
        super().reset(seed=seed)
        place = int(self.np_random.integers(2**31)) if seed is None else seed
        self.turns, self._over = 0, False
        tested = self.test_cases and seed is not None and seed < FIRST_TRAINING_SEED
        cases = self.test_cases if tested else [c for c in self.cases if c not in self.test_cases]
        self._start(cases[place % len(cases)])
        return self._observe(), {"actions": self.actions()}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, object]]:
        """Take one turn.

        Args:
            action: What the agent says: any text, of which the first 200 characters are read.
        """
        if not isinstance(action, str):
            raise InputError(
                f'An action is a text, such as those in info["actions"], not {action!r}.'
            )
        if self._over:
            raise InputError("The episode is over. Call reset().")
        self.turns += 1
        text = re.sub(r"[^ -~]", "?", " ".join(action.split())[:LONGEST_ACTION])
        reward, over, success = self._act(text)
        late = not over and self.turns >= self.limit
        self._over, ends = over or late, over or (late and self.limit_ends)
        info: dict[str, object] = {"actions": self.actions()}
        if self.sets_is_success:
            info["is_success"] = success
        return self._observe(), float(reward), ends, late and not ends, info
