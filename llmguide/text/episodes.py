"""Episodes of a text task, and how several are played side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, SupportsFloat

import gymnasium as gym

from llmguide.abstractions.binding import route_for
from llmguide.arguments import whole
from llmguide.core import EnvSource, InputError, SuccessSpec
from llmguide.envs.sources import create
from llmguide.families.text import TextFamily
from llmguide.shaping.handover import changed_reward, wrappers_outside
from llmguide.success import SuccessTest

MAX_TURNS, MAX_REWARD = 10_000, 1e12


class Turn(NamedTuple):
    """One turn of a text task.

    Args:
        observation: The text that the agent read.
        action: The text that it said.
        reward: What the task paid for that.
        actions: The actions that the task listed for this turn, if it lists any.
    """

    observation: str
    action: str
    reward: float = 0.0
    actions: tuple[str, ...] = ()


@dataclass
class Episode:
    """One episode of a text task.

    Args:
        turns: Its turns, in order.
        last: The observation after the last turn.
        terminated: False if a time limit cut the episode off.
        success: Whether it ended in success, or None if that is unknown.
    """

    turns: list[Turn] = field(default_factory=list)
    last: str = ""
    terminated: bool = True
    success: bool | None = None

    @property
    def total(self) -> float:
        """The sum of the rewards."""
        return sum(turn.reward for turn in self.turns)


class LiveEpisode:
    """One env, and its episode so far. `observation` and `actions` are what the agent has now.

    `test` tells its success. With `own_rewards`, its turns leave out what `wrap` or a role adds.
    """

    def __init__(
        self, env: gym.Env, seed: int, test: SuccessTest | None = None, own_rewards: bool = False
    ) -> None:
        self.env, self.seed, self.episode, self.over = env, seed, Episode(), False
        self._test, self._own_rewards = test, own_rewards
        self.success_from: str | None = None
        self._see(*env.reset(seed=seed))
        if test is not None:
            test.reset(self.observation)

    def take(self, action: str) -> None:
        obs, reward, terminated, truncated, info = self.env.step(action)
        episode, paid = self.episode, _paid(reward, action)
        own, added = paid, info.get("llmguide")
        if added and added["reward"] != added["task_reward"]:
            if paid != added["reward"]:
                raise changed_reward(wrappers_outside(self.env))
            own = added["task_reward"]
        episode.turns.append(
            Turn(self.observation, action, own if self._own_rewards else paid, self.actions)
        )
        if self._test is not None:
            episode.success, self.success_from = self._test(obs, own, terminated, truncated, info)
        episode.terminated, self.over = bool(terminated), terminated or truncated
        self._see(obs, info)
        if len(episode.turns) >= MAX_TURNS and not self.over:
            raise InputError(f"An episode ran for {MAX_TURNS:,} turns. Give the task a time limit.")

    def _see(self, obs: object, info: Mapping[str, Iterable[str]]) -> None:
        if not isinstance(obs, str):
            raise InputError(f"A text task's observations must be texts, not {obs!r:.80}.")
        listed = info.get("actions", ())
        if isinstance(listed, str) or not isinstance(listed, Iterable):
            raise InputError(f'info["actions"] must be a list of texts, not {listed!r:.80}.')
        self.observation = self.episode.last = obs
        self.actions: tuple[str, ...] = tuple(listed)


def _paid(reward: SupportsFloat, action: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(reward, str | bytes) and abs(paid := float(reward)) <= MAX_REWARD:
            return paid
    raise InputError(
        f"The task gave the reward {reward!r:.80} for {action!r:.80}. A reward must be a number "
        "within ±1e12. Mend the task's step."
    )


Policy = Callable[[Sequence[LiveEpisode]], Sequence[str]]


def play(envs: Sequence[gym.Env], seeds: Sequence[int], policy: Policy) -> list[Episode]:
    """For training, which needs no success."""
    episodes = []
    for first in range(0, len(seeds), len(envs)):
        running = [LiveEpisode(*each) for each in zip(envs, seeds[first:], strict=False)]
        episodes += finish(running, policy)
    return episodes


def finish(running: Sequence[LiveEpisode], policy: Policy) -> list[Episode]:
    while waiting := [live for live in running if not live.over]:
        for live, action in zip(waiting, policy(waiting), strict=True):
            live.take(action)
    return [live.episode for live in running]


def success_test(env: gym.Env, success: SuccessSpec) -> SuccessTest:
    return SuccessTest(env, success, route_for(env, None))


def text_env(source: EnvSource) -> gym.Env:
    if not TextFamily().claims(env := create(source)):
        raise InputError(
            f"{source} is not a text task. Its observation_space and action_space must be "
            "gymnasium.spaces.Text."
        )
    return env


class History(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """For a task that shows only its latest message: the last `lines` messages and actions.

    Args:
        env: The text task.
        lines: How many messages and actions an observation holds. The oldest go first.
    """

    def __init__(self, env: gym.Env, lines: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, lines=lines)
        gym.Wrapper.__init__(self, env)
        self._max_lines, inner = whole("lines", lines, 1, 1000), env.observation_space
        both = [each for each in (inner, env.action_space) if isinstance(each, gym.spaces.Text)]
        if len(both) < 2:
            raise InputError(f"History takes a text task, and this one gives {inner}.")
        letters = frozenset("\n> ").union(*(space.character_set for space in both))
        longest = lines * (max(space.max_length for space in both) + 3)
        self.observation_space = gym.spaces.Text(longest, min_length=0, charset=letters)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[str, dict[str, object]]:
        """Start an episode, with an empty history.

        Args:
            seed: Passed on to the task.
            options: Passed on to the task.
        """
        obs, info = self.env.reset(seed=seed, options=options)
        self._lines = [obs]
        return obs, info

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, dict[str, object]]:
        """Take one turn, and add it to the history.

        Args:
            action: What the agent says.
        """
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._lines = [*self._lines, f"> {action}", obs][-self._max_lines :]
        return "\n".join(self._lines), reward, terminated, truncated, info
