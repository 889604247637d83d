"""True goal tests for envs with no family of their own: gymnasium's tasks, and a user's goal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs import classic_control, toy_text
from gymnasium.envs.toy_text import blackjack

from llmguide.core import GoalTest, Observation
from llmguide.success import FROM_ABSTRACTION


def _on_the_hill(car: Any, terminated: bool) -> bool:
    position, velocity = car.state
    return position >= car.goal_position and velocity >= car.goal_velocity


def _swung_up(acrobot: Any, terminated: bool) -> bool:
    return acrobot._terminal()


def _on_the_goal_square(lake: Any, terminated: bool) -> bool:
    return lake.desc.flat[lake.s] == b"G"


def _past_the_cliff(walk: Any, terminated: bool) -> bool:
    return walk.s == walk.nS - 1


def _delivered(taxi: Any, terminated: bool) -> bool:
    _, _, passenger, destination = taxi.decode(taxi.s)
    return passenger == destination


def _beat_the_dealer(game: Any, terminated: bool) -> bool:
    hands = game.player, game.dealer
    player, dealer = map(blackjack.score, hands)  # A hand that is bust scores 0.
    natural = game.sab and blackjack.is_natural(hands[0]) and not blackjack.is_natural(hands[1])
    return terminated and (player > dealer or natural)


_GOALS: dict[type, Callable[[Any, bool], bool]] = {
    classic_control.MountainCarEnv: _on_the_hill,
    classic_control.Continuous_MountainCarEnv: _on_the_hill,
    classic_control.AcrobotEnv: _swung_up,
    toy_text.FrozenLakeEnv: _on_the_goal_square,
    toy_text.CliffWalkingEnv: _past_the_cliff,
    toy_text.TaxiEnv: _delivered,
    toy_text.BlackjackEnv: _beat_the_dealer,
}


class _GymnasiumGoal(GoalTest):
    """It reads the simulator, so no wrapper's observations or rewards can mislead it."""

    source = "the goal of gymnasium's task"

    def __init__(self, simulator: gym.Env, test: Callable[[Any, bool], bool]) -> None:
        self._simulator, self._test = simulator, test

    def reached(self, obs: Observation, terminated: bool) -> bool:
        return self._test(self._simulator, terminated)


def gymnasium_goal(env: gym.Env) -> GoalTest | None:
    tests = (test for kind, test in _GOALS.items() if isinstance(env.unwrapped, kind))
    return next((_GymnasiumGoal(env.unwrapped, test) for test in tests), None)


class ObservedGoal(GoalTest):
    """The goal of a user's abstraction. `start` is shown each episode's first observation."""

    source = FROM_ABSTRACTION

    def __init__(
        self,
        test: Callable[[Observation], bool],
        start: Callable[[Observation], object] | None = None,
    ) -> None:
        self._test, self._start = test, start

    def reset(self, obs: Observation) -> None:
        if self._start is not None:
            self._start(obs)

    def reached(self, obs: Observation, terminated: bool) -> bool:
        return self._test(obs)
