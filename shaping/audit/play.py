"""Records episodes of a shaped env, with the abstract state and Φ at each step."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import random_actions
from llmguide.core import Action, NoPlanError, Plan, Problem, State
from llmguide.shaping.observation_keys import observation_key
from llmguide.shaping.wrapper import ShapedEnv
from llmguide.success import FROM_ABSTRACTION, pays_off


class Point(NamedTuple):
    """`key` is equal for equal observations."""

    state: State
    key: bytes
    potential: float


class Step(NamedTuple):
    """`extra` is what the learner gets beyond the task's `reward`. Slip changes `executed`."""

    before: Point
    action: Action
    executed: Action
    after: Point
    reward: float
    extra: float
    terminated: bool
    success: bool


@dataclass
class Trace:
    """`failure` is the planner's, if there is no plan."""

    seed: int
    problem: Problem
    plan: Plan | None
    failure: str
    steps: list[Step] = field(default_factory=list)
    truncated: bool = False

    @property
    def success(self) -> bool:
        return bool(self.steps) and self.steps[-1].success


class Player:
    """`keep` gives what a `Point` holds of the abstraction's observation."""

    def __init__(
        self, env: gym.Env, shaped: ShapedEnv, seed: int, keep: Callable[[State], State]
    ) -> None:
        self.env, self.shaped, self._seed, self._keep = env, shaped, seed, keep
        self.rng = np.random.default_rng(seed)
        self.subgoal: str | None = None
        self._reward = 0.0

    def at_random(self, steps: int) -> list[Trace]:
        traces: list[Trace] = []
        left = steps
        while left > 0:
            actions = random_actions(self.env.action_space, self.rng)
            traces.append(
                self.play(self._seed + len(traces), islice(actions, max(steps // 10, 200)))
            )
            left -= len(traces[-1].steps) or 200
        return traces

    def reset(self, seed: int) -> dict[str, Any] | None:
        """None where there is no plan, and the env will not go on without one."""
        self._reward = 0.0
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "An episode has no plan")
                return self.env.reset(seed=seed)[1]
        except NoPlanError:
            return None

    def step(self, action: Action) -> tuple[float, bool, bool, bool, dict[str, Any]]:
        """The reward, whether the env terminated, was truncated and shows its goal, and the info.

        An abstraction's goal cannot be checked against itself. So where nothing else tells a
        success, the ending's reward is the evidence, and must stand out to contradict that goal.
        """
        _, paid, terminated, truncated, info = self.env.step(action)
        own = info["llmguide"]
        previous, self._reward, at_goal = self._reward, own["task_reward"], own["success"]
        if own["success_from"] in (None, FROM_ABSTRACTION):
            stands_out = at_goal is not False or self._reward > max(previous, 0)
            at_goal = terminated and stands_out and pays_off(self._reward, previous)
        return float(paid), terminated, truncated, at_goal, info

    def play(self, seed: int, actions: Iterable[Action]) -> Trace:
        info, shaped = self.reset(seed), self.shaped
        assert shaped.last_plan is not None
        trace = Trace(seed, shaped.problem, shaped.last_plan.plan, shaped.last_plan.failure)
        if info is not None:
            trace.steps += self._steps(trace, self.point(info), actions)
        return trace

    def _steps(self, trace: Trace, before: Point, actions: Iterable[Action]) -> Iterator[Step]:
        for action in actions:
            paid, terminated, truncated, at_goal, info = self.step(action)
            own, after = info["llmguide"], self.point(info)
            reward = own["task_reward"]
            extra, executed = paid - reward, info.get("executed_action", action)
            yield Step(before, action, executed, after, reward, extra, terminated, at_goal)
            if terminated or truncated:
                trace.truncated = not terminated
                return
            before = after

    def point(self, info: dict[str, Any]) -> Point:
        obs, self.subgoal = self.shaped.inner_obs, info["llmguide"]["subgoal"]
        state = self._keep(self.shaped.abstraction.observe(obs))
        return Point(state, observation_key(obs), info["llmguide"]["potential"])
