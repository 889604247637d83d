"""Records episodes of a shaped env, with the abstract state and Φ at each step."""

from __future__ import annotations

import copy
import hashlib
import pickle
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from llmguide.abstractions.crafter.problems import CrafterProblem
from llmguide.abstractions.episodes import random_actions
from llmguide.abstractions.observed import ObservedState
from llmguide.core import NoPlanError, Plan, Problem
from llmguide.shaping.wrapper import ShapedEnv


class Point(NamedTuple):
    """`state` is the abstract one, or a grid's `World`. `key` is equal for equal observations."""

    state: Any
    key: bytes
    potential: float


class Step(NamedTuple):
    """`extra` is what the learner gets beyond the task's `reward`. Slip changes `executed`."""

    before: Point
    action: Any
    executed: Any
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
    def __init__(self, env: gym.Env, shaped: ShapedEnv, seed: int) -> None:
        self.env, self.shaped, self._seed = env, shaped, seed
        self.rng = np.random.default_rng(seed)
        self.subgoal: str | None = None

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
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "An episode has no plan")
                return self.env.reset(seed=seed)[1]
        except NoPlanError:
            return None

    def play(self, seed: int, actions: Iterable[Any]) -> Trace:
        info, shaped = self.reset(seed), self.shaped
        assert shaped.last_plan is not None
        trace = Trace(seed, shaped.problem, shaped.last_plan.plan, shaped.last_plan.failure)
        if info is not None:
            trace.steps += self._steps(trace, self.point(info), actions)
        return trace

    def _steps(self, trace: Trace, before: Point, actions: Iterable[Any]) -> Iterator[Step]:
        for action in actions:
            _, paid, terminated, truncated, info = self.env.step(action)
            own, after = info["llmguide"], self.point(info)
            reward = own["task_reward"]
            extra, executed = float(paid) - reward, info.get("executed_action", action)
            yield Step(before, action, executed, after, reward, extra, terminated, own["success"])
            if terminated or truncated:
                trace.truncated = not terminated
                return
            before = after

    def point(self, info: dict[str, Any]) -> Point:
        obs, self.subgoal = self.shaped.inner_obs, info["llmguide"]["subgoal"]
        seen = self.shaped.abstraction.observe(obs)
        if isinstance(self.shaped.problem, CrafterProblem):
            from llmguide.shaping.audit.crafter_checks import moment  # It needs the extra.

            state: Any = moment(seen[0])
        else:
            state = seen.state if isinstance(seen, ObservedState) else copy.copy(seen[0])
        return Point(state, hashlib.md5(_plain(obs)).digest(), info["llmguide"]["potential"])


def _plain(obs: Any) -> bytes:
    if isinstance(obs, dict | tuple):
        return b"|".join(map(_plain, obs.values() if isinstance(obs, dict) else obs))
    values = np.asarray(obs)
    return pickle.dumps(obs) if values.dtype == object else values.tobytes()
