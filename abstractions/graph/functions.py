"""An abstraction from a few Python functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from llmguide.abstractions.graph.goals import ObservedGoal
from llmguide.abstractions.graph.observed import (
    ObservedAbstraction,
    Scale,
    hashable_state,
    stable_repr,
    with_scale_arguments,
)
from llmguide.abstractions.graph.problem import Graph, Move
from llmguide.abstractions.user_functions import call
from llmguide.arguments import check_functions
from llmguide.core import GoalTest, InputError, State


@with_scale_arguments
@dataclass(frozen=True)
class FromFunctions(Scale):
    """An abstraction from three Python functions, which give its states, moves and goal.

    The keywords of `Scale` say how a move relates to the env's steps and rewards.

    Args:
        state: A function from an observation to the abstract state, which is made of numbers or
            texts, in tuples or sets.
        moves: A function from a state to a dict, from the name of each possible move to the state
            after it.
        goal: A function that tells whether a state is a goal.
        describe: A function that puts a state in words, for a model.
        description: The task in words, for a model.
        actions: If each move is one action of the env, a dict from its name to that action.
    """

    state: Callable[[Any], State]
    moves: Callable[[State], Mapping[str, State]]
    goal: Callable[[State], bool]
    describe: Callable[[State], str] = field(default=stable_repr, kw_only=True)
    description: str = field(default="", kw_only=True)
    actions: Mapping[str, object] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_functions(state=self.state, moves=self.moves, goal=self.goal, describe=self.describe)
        if not isinstance(self.actions, Mapping | None):
            raise InputError(f'actions must be a dict such as {{"left": 0}}, not {self.actions!r}.')

    def bind(self, env: gym.Env, seed: int) -> ObservedAbstraction:
        """The abstraction that the functions give.

        Args:
            env: Unused, since the functions read only observations.
            seed: Unused, since nothing is drawn.
        """
        graph = Graph(self.description, self._moves, self._is_goal, self._describe, self.actions)
        return ObservedAbstraction(self, self._state, graph.problem)

    def goal_test(self) -> GoalTest:
        return ObservedGoal(self._at_goal)

    def _at_goal(self, obs: object) -> bool:
        return self._is_goal(self._state(obs))

    def _state(self, obs: object) -> State:
        return hashable_state(call("state", self.state, obs))

    def _moves(self, state: State) -> dict[str, Move]:
        found = call("moves", self.moves, state)
        if not (isinstance(found, Mapping) and all(isinstance(name, str) for name in found)):
            raise InputError(
                f"moves({state!r}) must return a dict from names to states, not {found!r}."
            )
        for name in found.keys() - (found if self.actions is None else self.actions):
            raise InputError(f"The move {name!r} is not in actions. Add it, or leave actions out.")
        return {name: Move(hashable_state(after)) for name, after in found.items()}

    def _is_goal(self, state: State) -> bool:
        return bool(call("goal", self.goal, state))

    def _describe(self, state: State) -> str:
        return str(call("describe", self.describe, state))
