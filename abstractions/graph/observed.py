"""What all abstractions but the grid's share: their state is a function of the observation."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar, cast

import gymnasium as gym
import numpy as np

from llmguide.arguments import check_functions, number
from llmguide.core import (
    Abstraction,
    Cost,
    GoalTest,
    InputError,
    Plan,
    Problem,
    Record,
    State,
)

MAX_PROBLEMS = 1024
_PLAIN = frozenset({int, float, str, bool})

Scaled = TypeVar("Scaled", bound="type[Scale]")


@dataclass(frozen=True, kw_only=True)
class Scale:
    """How the steps of a plan relate to the env's own steps and rewards.

    `FromFunctions`, `FromPddl` and `FromModel` take these as keywords.

    Args:
        goal_reward: What the env pays for reaching the goal.
        step_reward: What the env pays for an ordinary step, which is 0 or less.
        span: The most env steps that one step of a plan takes, if that step costs 1.
        distance: A function from an observation and the plan's next step to the env steps that
            this step still takes. It makes the potential rise within a step of the plan.
    """

    goal_reward: float = 1.0
    step_reward: float = 0.0
    span: float = 1.0
    distance: Callable[[Any, str], float] | None = None

    def __post_init__(self) -> None:
        number("goal_reward", self.goal_reward, 0, 1e12)
        number("step_reward", self.step_reward, -1e12, 0)
        number("span", self.span, 1, 1e6)
        if not (self.goal_reward or self.step_reward):
            raise InputError("goal_reward and step_reward are both 0. Set one of them.")
        if self.distance is not None:
            check_functions(distance=self.distance)

    def goal_test(self) -> GoalTest | None:
        """For one env: the test of the goal that the user wrote, if the route has one."""
        return None


def with_scale_arguments(route: Scaled) -> Scaled:
    """Ends the `Args` of a subclass's docstring with `Scale`'s, so that `help()` has them all."""
    if route.__doc__ and Scale.__doc__:  # `python -OO` drops them.
        entries = inspect.cleandoc(Scale.__doc__).partition("Args:")[2]
        route.__doc__ = inspect.cleandoc(route.__doc__) + entries
    return route


class ObservedState(NamedTuple):
    """An abstract state, and the observation that it was read from.

    Where an observation lies between states, `blend` has those, with weights that sum to 1.
    """

    state: State
    obs: object
    blend: Sequence[tuple[State, float]] = ()


class ObservedAbstraction(Abstraction):
    """`exact` is False where a state only roughly tells what can follow it. `listed` is True
    where all the states are in a table. `reads_observations` is False where it reads the env.

    `env_steps` and `cost` were spent on making it. Copies share their problems, the `paths`
    that potentials have found in them, and other `notes` of the shaping.
    """

    family = "graph"
    exact = True
    listed = False
    reads_observations = True
    hidden_state: tuple[str, ...] = ()
    repairs: object = None
    env_steps = 0
    cost = Cost()
    learned: Record | None = None

    def __init__(
        self, scale: Scale, state: Callable[[Any], State], problem: Callable[[State], Problem]
    ) -> None:
        self.scale, self._state, self._problem = scale, state, problem
        self._problems: dict[Hashable, Problem] = {}
        self.paths: dict[tuple[Problem, Plan], object] = {}
        self.notes: dict[str, object] = {}

    def bind(self, env: gym.Env, seed: int) -> Self:
        return copy.copy(self)

    def goal_test(self) -> GoalTest | None:
        return self.scale.goal_test()

    def ground(self, obs: object = None) -> Problem:
        state = self._state(obs)
        if state not in self._problems:
            if len(self._problems) == MAX_PROBLEMS:
                self._problems.clear()
            self._problems[state] = self._problem(state)
        return self._problems[state]

    def observe(self, obs: object = None) -> ObservedState:
        return ObservedState(self._state(obs), obs)

    @property
    def revision(self) -> int:
        """It changes whenever the potential of a state does."""
        return getattr(self.repairs, "changes", 0)

    def reading(self, obs: object) -> object:
        """All that it reads of the env's present state."""
        return obs

    def detached(self) -> ObservedAbstraction | None:
        """A copy that takes a stored `reading` as its observation. None if there can be none."""
        return copy.copy(self)


class OwnObservations(ObservedAbstraction):
    """For an env of ours: `inner` reads `env.observation()`, so that no wrapper can mislead it."""

    reads_observations = False

    def __init__(self, inner: ObservedAbstraction, env: gym.Env) -> None:
        self.scale, self.paths, self.notes = inner.scale, inner.paths, inner.notes
        self._inner = inner
        self._env: Any = env.unwrapped

    def bind(self, env: gym.Env, seed: int) -> OwnObservations:
        return OwnObservations(self._inner.bind(env, seed), env)

    def goal_test(self) -> None:
        """The env reports its own success."""

    def ground(self, obs: object = None) -> Problem:
        return self._inner.ground(self._env.observation())

    def observe(self, obs: object = None) -> ObservedState:
        return self._inner.observe(self._env.observation())

    def reading(self, obs: object) -> object:
        return self._env.observation()

    def detached(self) -> ObservedAbstraction:
        (twin := copy.copy(self._inner)).repairs = self.repairs
        return twin


def hashable_state(value: object) -> Hashable:
    """`value` with tuples for lists and arrays, and plain numbers, so that it can be a state."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value) in (tuple, list) and _PLAIN.issuperset(map(type, cast(Sequence, value))):
        return tuple(cast(Sequence, value))
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        parts = [hashable_state(each) for each in value]
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    if isinstance(value, Set):
        return frozenset(map(hashable_state, value))
    if isinstance(value, Mapping) or not isinstance(value, Hashable):
        raise InputError(f"A state must be hashable, such as a tuple, not {value!r}.")
    return value


def stable_repr(state: object) -> str:
    """`repr`, but the same in every process."""
    if isinstance(state, frozenset):
        return "{" + ", ".join(sorted(map(stable_repr, state))) + "}"
    if isinstance(state, tuple):
        names = [f"{name}=" for name in getattr(state, "_fields", ())] or [""] * len(state)
        return f"({', '.join(n + stable_repr(each) for n, each in zip(names, state, strict=True))})"
    return repr(state)
