"""Records episodes of a shaped env: random ones, and ones that carry out the plan."""

from __future__ import annotations

import copy
import hashlib
import pickle
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import LONGEST_EPISODE, random_actions
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.observed import Seen
from llmguide.core import NoPlanError, Plan, Problem, Refinable, State, Violation
from llmguide.shaping.wrapper import ShapedEnv

SEARCH_STEPS = 60_000
"""The env steps that a search for one step of a plan may take."""

_STRIDE, _FRONT_SHARE = 30, 0.6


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

    @property
    def success(self) -> bool:
        return bool(self.steps) and self.steps[-1].success


class Attempt(NamedTuple):
    """`stuck` says where the plan could not be carried on."""

    trace: Trace
    stuck: str = ""


@dataclass
class _Entry:
    """A way to an observation at which `place` steps of the plan are done."""

    actions: list[Any]
    place: int
    tries: int = 0


def successors(problem: Problem, state: State) -> list[State]:
    return [problem.apply(state, action) for action in problem.actions(state)]


class Player:
    def __init__(self, env: gym.Env, shaped: ShapedEnv, seed: int) -> None:
        self._env, self._shaped, self._seed = env, shaped, seed
        self._rng = np.random.default_rng(seed)
        self._subgoal: str | None = None

    def at_random(self, steps: int) -> list[Trace]:
        traces: list[Trace] = []
        left = steps
        while left > 0:
            actions = random_actions(self._env.action_space, self._rng)
            traces.append(
                self._play(self._seed + len(traces), islice(actions, max(steps // 10, 200)))
            )
            left -= len(traces[-1].steps) or 200
        return traces

    def along_plan(self, seed: int) -> Attempt:
        trace = self._play(seed, [])
        problem, plan = trace.problem, trace.plan
        if plan is None:
            return Attempt(trace)
        if isinstance(problem, GridProblem):
            trace = self._play(seed, actions := problem.refine(plan))
            excused = trace.success or any(step.action != step.executed for step in trace.steps)
            return Attempt(trace, "" if excused else f"its {len(actions)} actions do not succeed")
        if isinstance(problem, Refinable):
            trace = self._play(seed, islice(self._following(problem), LONGEST_EPISODE))
        return Attempt(trace) if trace.success else self._search(seed, problem, plan)

    def _following(self, problem: Refinable) -> Iterator[Any]:
        while self._subgoal:
            yield problem.refine(Plan((self._subgoal,)))[0]

    def _search(self, seed: int, problem: Problem, plan: Plan) -> Attempt:
        """Go-Explore (Ecoffet et al., 2021): replay the way to a little-tried observation along the
        plan, and go on at random. Where the model is only rough, any way to the goal will do."""
        exact = self._shaped.abstraction.exact
        states = [problem.initial]
        for step in plan.steps[:-1]:
            after = problem.apply(states[-1], step)
            states.append(states[-1] if isinstance(after, Violation) else after)
        places = {state: number for number, state in enumerate(states)}
        furthest = _Entry([], 0)
        archive: dict[Any, _Entry] = {None: furthest}
        spent, endings = 0, Counter[str]()
        while spent < SEARCH_STEPS:
            # The first way to a state may have spoilt the rest, so some tries look for another.
            least = furthest.place * (self._rng.random() < _FRONT_SHARE)
            entry = min((e for e in archive.values() if e.place >= least), key=lambda e: e.tries)
            entry.tries += 1
            spent += len(entry.actions) + _STRIDE
            ending, now = "none", entry.place
            for actions, point, ending in self._stride(seed, entry.actions):
                if ending == "success":
                    return Attempt(self._play(seed, actions))
                place = places.get(point.state, -1) if exact else 0
                # The env may take several steps at once, but another move is not the plan.
                other = place > now + 1 and point.state in successors(problem, states[now])
                if ending != "none" or place < now or other:
                    break
                now = place
                known = archive.setdefault(
                    point.key if exact else point.state, _Entry(actions, place)
                )
                known.actions = min(known.actions, actions, key=len)
                if place > furthest.place:
                    furthest, spent, endings = known, 0, Counter()
            endings[ending] += entry.place == furthest.place
        trace, deaths = self._play(seed, furthest.actions), endings["failure"]
        if not (exact and plan.steps) or endings["time"] > endings.total() / 2:
            return Attempt(trace)
        how = f"{deaths:,} tries ended in failure, and none" if deaths else "no try"
        step = f'step {furthest.place + 1}, "{plan.steps[furthest.place]}"'
        return Attempt(trace, f"{step}: {how} got past it")

    def _stride(self, seed: int, actions: list[Any]) -> Iterator[tuple[list[Any], Point, str]]:
        self._reset(seed)
        for action in actions:
            self._env.step(action)
        for action in islice(random_actions(self._env.action_space, self._rng), _STRIDE):
            _, _, terminated, truncated, info = self._env.step(action)
            actions, ending = (
                [*actions, action],
                "failure" if terminated else "time" if truncated else "none",
            )
            yield actions, self._point(info), "success" if info["llmguide"]["success"] else ending

    def _reset(self, seed: int) -> dict[str, Any] | None:
        """None where there is no plan, and the env will not go on without one."""
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "An episode has no plan")
                return self._env.reset(seed=seed)[1]
        except NoPlanError:
            return None

    def _play(self, seed: int, actions: Iterable[Any]) -> Trace:
        info, shaped = self._reset(seed), self._shaped
        assert shaped.last_plan is not None
        trace = Trace(seed, shaped.problem, shaped.last_plan.plan, shaped.last_plan.failure)
        if info is not None:
            trace.steps += self._steps(self._point(info), actions)
        return trace

    def _steps(self, before: Point, actions: Iterable[Any]) -> Iterator[Step]:
        for action in actions:
            _, paid, terminated, truncated, info = self._env.step(action)
            own, after = info["llmguide"], self._point(info)
            reward = own["task_reward"]
            extra, executed = float(paid) - reward, info.get("executed_action", action)
            yield Step(before, action, executed, after, reward, extra, terminated, own["success"])
            if terminated or truncated:
                return
            before = after

    def _point(self, info: dict[str, Any]) -> Point:
        obs, self._subgoal = self._shaped.inner_obs, info["llmguide"]["subgoal"]
        seen = self._shaped.abstraction.observe(obs)
        state = seen.state if isinstance(seen, Seen) else copy.copy(seen[0])
        return Point(state, hashlib.md5(_plain(obs)).digest(), info["llmguide"]["potential"])


def _plain(obs: Any) -> bytes:
    if isinstance(obs, dict | tuple):
        return b"|".join(map(_plain, obs.values() if isinstance(obs, dict) else obs))
    values = np.asarray(obs)
    return pickle.dumps(obs) if values.dtype == object else values.tobytes()
