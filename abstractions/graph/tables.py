"""An abstraction from an env's own table, `P[state][action] = [(chance, next, reward, ended)]`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import eq
from typing import Any, NamedTuple, TypeVar, cast

import gymnasium as gym
import numpy as np

from llmguide.abstractions.graph.observed import (
    ObservedAbstraction,
    Scale,
    hashable_state,
    stable_repr,
)
from llmguide.abstractions.graph.problem import GOAL, Graph, Move
from llmguide.abstractions.graph.table_states import StateReader
from llmguide.abstractions.graph.table_words import TableWording, words_for
from llmguide.core import InputError, Plan, Problem, State, Violation
from llmguide.models.records import digest
from llmguide.wrappers import bare_actions, numbers_of

MAX_TABLES = 32
FAILED = "a failed episode"
DEATH_COST = 20
"""In steps, what a certain failure adds to the cost of a move."""


class Outcome(NamedTuple):
    chance: float
    state: State
    reward: float


Table = dict[State, dict[int, list[Outcome]]]
Row = TypeVar("Row")


def has_table(env: gym.Env) -> bool:
    discrete = isinstance(env.unwrapped.action_space, gym.spaces.Discrete)
    return discrete and isinstance(getattr(env.unwrapped, "P", None), Mapping | list)


def from_table(env: gym.Env) -> _TableAbstraction:
    return _TableAbstraction(env)


class _TableModel:
    """A move is an action's likeliest outcome, and costs more where chance can make it go wrong.

    `actions` has the number of each of the table's actions in the wrapped env, if that is known.
    """

    def __init__(
        self,
        table: Table,
        states: set[State],
        words: TableWording,
        actions: Mapping[int, int] | None,
        identity: str,
    ) -> None:
        outcomes = [each for row in table.values() for listed in row.values() for each in listed]
        usual = Counter(o.reward for o in outcomes if o.state not in (GOAL, FAILED)).most_common(1)
        step_reward = min(usual[0][0] if usual else 0, 0)
        paid = [each.reward for each in outcomes if each.state == GOAL]
        if not paid:
            raise InputError(
                "A wrapper leaves out every action that reaches the goal of this env's table. "
                "Give the agent those actions."
            )
        goal_reward = max(0, *paid)
        if not (goal_reward or step_reward):
            raise InputError("This env's table pays nothing for its goal, nor charges for a step.")
        self.scale = Scale(goal_reward=goal_reward, step_reward=step_reward)
        self.problems: dict[Hashable, Problem] = {}
        self.paths: dict[tuple[Problem, Plan], object] = {}
        self._table, self.states, self._words = table, states, words
        self._actions = {words.actions[own]: outer for own, outer in (actions or {}).items()}
        self.graph = Graph(
            words.description,
            self._moves,
            partial(eq, GOAL),
            self._describe,
            None if actions is None else self._actions,
            stochastic=any(each.chance < 1 for each in outcomes),
            identity=identity,
        )

    def __getstate__(self) -> dict[str, object]:
        """A problem that is sent to a planner in another process takes no others along."""
        return {**vars(self), "problems": {}, "paths": {}}

    def _describe(self, state: State) -> str:
        return "The goal is reached." if state == GOAL else self._words.describe(state)

    def _moves(self, state: State) -> dict[str, Move | Violation]:
        row, names, scale = self._table.get(state, {}), self._words.actions, self.scale
        costs = _costs(row, scale.step_reward, -scale.step_reward or scale.goal_reward / DEATH_COST)
        found: dict[str, Move | Violation] = {}
        for action, listed in row.items():
            target = _intended(listed)
            reason = {FAILED: "it ends the episode in failure", state: "it changes nothing"}.get(
                target
            )
            found[names[action]] = Violation(reason) if reason else Move(target, costs[target])
        intended = {state, FAILED, *map(_intended, row.values())}
        for action, listed in row.items():
            for target in dict.fromkeys(o.state for o in listed if o.state not in intended):
                name = f"{names[action]} until it leads to {target}"
                found[name] = Move(target, costs[target])
                if self._actions:
                    self._actions[name] = self._actions[names[action]]
        return found


class _TableAbstraction(ObservedAbstraction):
    """Each episode follows the table as it is when that episode starts.

    The envs of a run share `models`, which has the last few tables that they were seen to have.
    """

    listed, reads_observations = True, False
    hidden_state = ("the env's state number", "its transition table")

    def __init__(self, env: gym.Env, twin: _TableAbstraction | None = None) -> None:
        self._env = cast(Any, env.unwrapped)
        self._state = self._reader = StateReader(env)
        outer = bare_actions(env)
        self._actions = outer and {own: action for action, own in reversed(outer.items())}
        self._models: dict[str, _TableModel] = twin._models if twin else {}
        self._seen, self.scale, self.notes = _Snapshot(None), Scale(), {}
        if twin and twin._actions == self._actions and twin._seen.matches(self._env.P):
            self._follow(twin._model)
        elif self._env.P:  # An env may fill it only as it is reset.
            self._follow(self._read())

    def bind(self, env: gym.Env, seed: int) -> _TableAbstraction:
        if not has_table(env):
            raise InputError(f"This abstraction reads a table P, which {env} lacks.")
        return _TableAbstraction(env, self)

    def ground(self, obs: object = None) -> Problem:
        if not self._seen.matches(self._env.P):
            self._follow(self._read())
        self._reader.start(obs, self._model.states)
        return super().ground(obs)

    def detached(self) -> None:
        """It reads the env's state number and its table."""

    def _follow(self, model: _TableModel) -> None:
        self._model, self._seen = model, _Snapshot(self._env.P)
        self.scale, self._problem = model.scale, model.graph.problem
        self._problems, self.paths = model.problems, model.paths

    def _read(self) -> _TableModel:
        table, states = _read_table(self._env)
        words, actions = words_for(self._env), self._actions
        if actions is not None:
            actions = {own: actions[own] for own in words.actions if own in actions}
            table = {s: {a: row[a] for a in row if a in actions} for s, row in table.items()}
        rows = [
            (stable_repr(state), action, *(f"{p} {stable_repr(s)} {r}" for p, s, r in listed))
            for state, row in table.items()
            for action, listed in row.items()
        ]
        key = digest([rows, repr(actions), repr(words.actions)])
        if key not in self._models:
            if len(self._models) == MAX_TABLES:
                del self._models[next(iter(self._models))]
            self._models[key] = _TableModel(table, states, words, actions, key)
        return self._models[key]


class _Snapshot:
    """A shallow copy of each part of a table that can be edited.

    What those parts hold is then compared by identity, three times as fast as the nested whole.
    """

    def __init__(self, table: object) -> None:
        self._table, self._parts, self._copies = table, list[object](), list[object]()
        self._add(table)

    def _add(self, part: object) -> None:
        if isinstance(part, list | np.ndarray | Mapping):
            self._parts.append(part)
            self._copies.append(dict(part) if isinstance(part, Mapping) else part.copy())
        if isinstance(part, list | tuple | Mapping):
            for each in part.values() if isinstance(part, Mapping) else part:
                if not isinstance(each, int | float):
                    self._add(each)

    def matches(self, table: object) -> bool:
        try:
            return self._parts == self._copies and (table is self._table or table == self._table)
        except ValueError:  # Arrays cannot be compared, so they are read again.
            return False


def _read_table(env: Any) -> tuple[Table, set[State]]:
    """The table, and all the states that it names.

    Endings become GOAL if they pay, or where none pays if they cost least, and else FAILED.
    """
    try:
        raw = {
            hashable_state(state): {
                int(action): [
                    (float(p), hashable_state(s), float(r), bool(e)) for p, s, r, e in listed if p
                ]
                for action, listed in _entries(row)
            }
            for state, row in _entries(env.P)
        }
        best = max(
            reward
            for state, row in raw.items()
            for listed in row.values()
            for _, after, reward, ended in listed
            if ended and (after != state or reward)
        )
    except (TypeError, ValueError):
        raise InputError(
            f"The table P of {type(env).__name__} must map each state and action to a list of "
            "(chance, next state, reward, ended), and some action must end the episode."
        ) from None
    outcomes = [each for row in raw.values() for listed in row.values() for each in listed]
    if not all(math.isfinite(p) and math.isfinite(r) for p, _, r, _ in outcomes):
        raise InputError(
            f"The table P of {type(env).__name__} has a reward or a chance that is NaN or "
            "infinite. Mend it."
        )
    shift = _action_shift(env, {action for row in raw.values() for action in row if row[action]})
    table = {
        state: {
            action + shift: [
                Outcome(p, (GOAL if r > 0 or r == best else FAILED) if ended else after, r)
                for p, after, r, ended in listed
            ]
            for action, listed in row.items()
            if listed
        }
        for state, row in raw.items()
    }
    return table, {*raw, *(after for _, after, _, _ in outcomes)}


def _action_shift(env: gym.Env, listed: set[int]) -> int:
    """A table may count its actions from 0 where the space has another start."""
    numbers = numbers_of(cast(gym.spaces.Discrete, env.action_space))
    for shift in (0, numbers.start):
        if all(action + shift in numbers for action in listed):
            return shift
    raise InputError(
        f"The table P of {type(env).__name__} has the actions {sorted(listed)}, which are not "
        f"those of {env.action_space}. Mend one of the two."
    )


def _entries(rows: Mapping[State, Row] | Sequence[Row]) -> Iterable[tuple[State, Row]]:
    """A table may be nested dicts, or nested lists."""
    return rows.items() if isinstance(rows, Mapping) else enumerate(rows)


def _intended(outcomes: Sequence[Outcome]) -> State:
    """Among equally likely outcomes, gymnasium lists the one that was meant in the middle."""
    top = max(each.chance for each in outcomes)
    likeliest = [each for each in outcomes if each.chance > top - 1e-9]
    return likeliest[len(likeliest) // 2].state


def _costs(row: Mapping[int, list[Outcome]], step_reward: float, unit: float) -> dict[State, float]:
    """For each next state, the tries that the safest action needs, and the harm that they risk."""
    costs: dict[State, float] = {}
    for listed in row.values():
        chances: dict[State, float] = defaultdict(float)
        harm = 0.0
        for each in listed:
            chances[each.state] += each.chance
            penalty = max(step_reward - each.reward, 0) / unit
            harm += each.chance * (penalty + DEATH_COST * (each.state == FAILED))
        for state, chance in chances.items():
            costs[state] = min(costs.get(state, 1e18), (1 + harm) / chance)
    return costs
