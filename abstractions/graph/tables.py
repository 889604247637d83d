"""An abstraction from an env's own table, `P[state][action] = [(chance, next, reward, ended)]`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from llmguide.abstractions.graph.observed import ObservedAbstraction, Scale, hashable_state
from llmguide.abstractions.graph.problem import GOAL, Graph, Move
from llmguide.abstractions.graph.table_words import words_for
from llmguide.core import InputError, State, Violation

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
    """A move is an action's likeliest outcome, and costs more where chance can make it go wrong."""
    inner = env.unwrapped
    table = _read_table(inner)
    outcomes = [each for row in table.values() for listed in row.values() for each in listed]
    usual = Counter(o.reward for o in outcomes if o.state not in (GOAL, FAILED)).most_common(1)
    step_reward = min(usual[0][0] if usual else 0, 0)
    goal_reward = max(0, *(each.reward for each in outcomes if each.state == GOAL))
    if not (goal_reward or step_reward):
        raise InputError("This env's table pays nothing for its goal, nor charges for a step.")
    words = words_for(inner)
    actions: dict[str, int] = {name: action for action, name in words.actions.items()}

    def moves(state: State) -> dict[str, Move | Violation]:
        row = table.get(state, {})
        costs = _costs(row, step_reward, -step_reward or goal_reward / DEATH_COST)
        found: dict[str, Move | Violation] = {}
        for action, listed in row.items():
            target = _intended(listed)
            reason = {FAILED: "it ends the episode in failure", state: "it changes nothing"}.get(
                target
            )
            found[words.actions[action]] = (
                Violation(reason) if reason else Move(target, costs[target])
            )
        intended = {state, FAILED, *map(_intended, row.values())}
        for action, listed in row.items():
            for target in dict.fromkeys(o.state for o in listed if o.state not in intended):
                name = f"{words.actions[action]} until it leads to {target}"
                found[name], actions[name] = Move(target, costs[target]), action
        return found

    graph = Graph(
        words.description,
        moves,
        lambda state: state == GOAL,
        lambda state: "The goal is reached." if state == GOAL else words.describe(state),
        actions,
        stochastic=any(each.chance < 1 for each in outcomes),
    )
    scale = Scale(goal_reward=goal_reward, step_reward=step_reward)
    return _TableAbstraction(scale, graph, inner)


class _TableAbstraction(ObservedAbstraction):
    """It reads the env's `s` where there is one, since a wrapper may encode the observation."""

    listed = True
    hidden_state = ("the env's state number", "its transition table")

    def __init__(self, scale: Scale, graph: Graph, env: Any) -> None:
        super().__init__(scale, self._read, graph.problem)
        self._graph, self._env = graph, env

    def bind(self, env: Any, seed: int) -> _TableAbstraction:
        if env.unwrapped.P != self._env.P:  # Such as FrozenLake's random maps.
            return from_table(env)
        twin = _TableAbstraction(self.scale, self._graph, env.unwrapped)
        twin._problems, twin.paths = self._problems, self.paths
        return twin

    def _read(self, obs: object) -> State:
        return hashable_state(getattr(self._env, "s", obs))


def _read_table(env: Any) -> Table:
    """Endings become GOAL if they pay, or where none pays if they cost least, and else FAILED."""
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
    return {
        state: {
            action: [
                Outcome(p, (GOAL if r > 0 or r == best else FAILED) if ended else after, r)
                for p, after, r, ended in listed
            ]
            for action, listed in row.items()
            if listed
        }
        for state, row in raw.items()
    }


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
