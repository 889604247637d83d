"""Measures Φ again for a state of a past episode, as a learner with replay needs.

A state's *inputs* are plain bytes, so that they can pass between processes and into a file: the
first observation and the plan of its episode, and its own observation.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from llmguide.core import Abstraction, CheckedPlan, Learning, Observation, Plan, Potential, Problem
from llmguide.env_options import ShapingOptions
from llmguide.family import family_named
from llmguide.planners.library import MAX_REPEATS
from llmguide.planners.search import ModelFreeSearch

Inputs = tuple[bytes, bytes]

_OFFERED = (
    "keep_inputs",
    "present_inputs",
    "potential_revision",
    "measure_again",
    "why_no_other_goal",
)
_READS_THE_ENV = (
    "the abstraction reads the env itself, and so knows only the env's present goal. Give it one "
    'that reads nothing but the observation, and the goal from obs["desired_goal"]'
)


class Recall:
    """One for each shaped env. It does nothing until `keep_inputs` is called.

    It never asks the run's planner. A goal that no episode has had gets its plan from `search`.

    Attributes:
        inputs: Those of the present state, or None.
    """

    def __init__(self, abstraction: Abstraction | None, options: ShapingOptions) -> None:
        self._abstraction: Any = abstraction
        self._options = options
        self._able = getattr(abstraction, "detached", lambda: None)() is not None
        self._keeping, self._revision = False, 0
        self._episode: bytes | None = None
        self._plans: dict[str, Plan | None] = {}
        self.inputs: Inputs | None = None

    def methods(self) -> dict[str, object]:
        """For the env to offer, since a learner reaches its envs only through `env_method`."""
        return {name: getattr(self, name) for name in _OFFERED if self._abstraction is not None}

    def keep_inputs(self) -> bool:
        """Keep them from the next episode on. Returns whether this episode's are missing."""
        self._keeping = self._able
        return self._able and self.inputs is None

    def present_inputs(self) -> Inputs | None:
        return self.inputs

    def potential_revision(self) -> int:
        return getattr(self._abstraction, "revision", 0)

    def start(self, obs: Observation, problem: Problem, plan: Plan | None) -> None:
        self._revision = self.potential_revision()
        if self._keeping:
            self._episode = pickle.dumps((self._abstraction.reading(obs), plan and asdict(plan)))
            if plan is not None:
                self._remember(problem, plan)

    def note(self, obs: Observation) -> dict[str, object]:
        """What `info["llmguide"]` gains in the state of `obs`. An episode may keep an older Φ."""
        episode = self._episode
        self.inputs = (episode, pickle.dumps(self._abstraction.reading(obs))) if episode else None
        outdated = {"outdated": True} if self._revision != self.potential_revision() else {}
        return {"inputs": self.inputs, **outdated} if self.inputs else {}

    @contextmanager
    def env_moving(self, potential: Potential | None) -> Iterator[None]:
        """If the last observation's Φ moves with the env, then a user's function reads the env.

        Measuring a past state again would then give a wrong value, so that is given up.
        """
        if potential is None or self.inputs is None:
            yield
            return
        obs, observe = pickle.loads(self.inputs[1]), self._abstraction.detached().observe
        before = potential.measure(observe(obs))
        yield
        if potential.measure(observe(obs)) != before:
            self._able = self._keeping = False
            self._episode = None

    def measure_again(
        self, states: Sequence[Inputs], gamma: float, goals: Sequence[np.ndarray] | None = None
    ) -> list[float] | None:
        """Φ of each state as it is now, for its own goal or another. None if it cannot be told."""
        if not self._able:
            return None
        options = self._options.model_copy(update={"gamma": gamma})
        reader, values = self._abstraction.detached(), []
        last = potential = None
        for number, (episode, seen) in enumerate(states):
            goal = None if goals is None else goals[number]
            if (task := (episode, goal is None or goal.tobytes())) != last:
                last, potential = task, self._potential(reader, episode, goal, options)
            obs = _with_goal(pickle.loads(seen), goal)
            values.append(potential.measure(reader.observe(obs))[0] if potential else 0.0)
        return values

    def why_no_other_goal(self, states: Sequence[Inputs], goals: Sequence[np.ndarray]) -> str:
        """Why these states, stored with `goals`, cannot be measured for others. Else empty."""
        if isinstance(self._abstraction, Learning):
            return "FromDescription's potential remembers the episode. Use another abstraction"
        if self._options.subgoal_obs:
            return "subgoal_obs shows the plan for the old one. Leave it out"
        if not self._able:
            return _READS_THE_ENV
        reader, reads_goal = self._abstraction.detached(), not states
        for (_, seen), goal in zip(states, goals, strict=True):
            obs = pickle.loads(seen)
            own = np.ravel(obs.get("desired_goal", ()) if isinstance(obs, Mapping) else ())
            if own.size != goal.size or not np.allclose(own, goal.ravel(), 1e-4, 1e-6):
                return (
                    "a wrapper outside the shaping adds or changes the goals. Put that wrapper "
                    "inside, as in llmguide.wrap(Wrapper(env))"
                )
            there = {**obs, "desired_goal": obs["achieved_goal"]}
            reads_goal = reads_goal or self._view(reader, obs) != self._view(reader, there)
        if reads_goal:
            return ""
        return 'the abstraction is the same for any goal. Let it read obs["desired_goal"]'

    def _view(self, reader: Abstraction, obs: Observation) -> object:
        problem = reader.ground(obs)
        potential = self._planned(reader, problem, self._plan_for(problem), self._options)
        return problem.fingerprint, potential and potential.measure(reader.observe(obs))

    def _potential(
        self, reader: Abstraction, episode: bytes, goal: np.ndarray | None, options: ShapingOptions
    ) -> Potential | None:
        """The one that the episode would have now, had it started with `goal`."""
        first, own = pickle.loads(episode)
        problem = reader.ground(_with_goal(first, goal))
        plan: Plan | None
        if goal is None and not (own and "fingerprint" in own):  # None, or a control's.
            plan = own and Plan(**own)
        elif own and own.get("fingerprint") == problem.fingerprint:
            plan = CheckedPlan(**own)
        else:
            plan = self._plan_for(problem)
        return self._planned(reader, problem, plan, options)

    def _planned(
        self, reader: Abstraction, problem: Problem, plan: Plan | None, options: ShapingOptions
    ) -> Potential | None:
        family = family_named(reader.family)
        return None if plan is None else family.potential(reader, problem, plan, options)

    def _plan_for(self, problem: Problem) -> Plan | None:
        if problem.fingerprint not in self._plans:
            self._remember(problem, ModelFreeSearch("search", None).plan(problem).plan)
        return self._plans[problem.fingerprint]

    def _remember(self, problem: Problem, plan: Plan | None) -> None:
        if len(self._plans) == MAX_REPEATS:
            self._plans.clear()
        self._plans[problem.fingerprint] = plan


def _with_goal(obs: Any, goal: np.ndarray | None) -> Observation:
    """A buffer keeps goals as arrays. This one goes back into the form that the env gives."""
    if goal is None:
        return obs
    old = obs["desired_goal"]
    new = goal.reshape(np.shape(old)).astype(np.asarray(old).dtype)
    return {**obs, "desired_goal": new if isinstance(old, np.ndarray) else type(old)(new.tolist())}
