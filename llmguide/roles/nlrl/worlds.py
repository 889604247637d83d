"""What NLRL looks ahead in: a task's moves and their outcomes, known or counted from play."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from llmguide import registry
from llmguide.abstractions.episodes import LONGEST_EPISODE
from llmguide.core import InputError, State
from llmguide.family import family_of
from llmguide.roles.captions import Caption, Narrator, call, check_env

MAX_STATES = 100_000
_STARTS = 1000


class Outcome(NamedTuple):
    """`state` is None if the episode ends."""

    chance: float
    state: State | None
    reward: float


@runtime_checkable
class World(Protocol):
    """A task with few enough states to list, which `NLRL` can look ahead in.

    Attributes:
        rules: The task in words.
        verdicts: The returns that a model can name.
        starts: The states that an episode can start in.
    """

    rules: str
    verdicts: Sequence[float]
    starts: Sequence[State]

    def moves(self, state: State) -> Sequence[str]:
        """The names of the possible moves.

        Args:
            state: The state to move from.
        """

    def outcomes(self, state: State, move: str) -> Sequence[Outcome]:
        """What a move can lead to: each a chance, the next state (None at the end) and a reward.

        Args:
            state: The state to move from.
            move: One of the names that `moves` gives.
        """

    def describe(self, state: State) -> str:
        """A state in words, for a model.

        Args:
            state: The state to describe.
        """


def draw(outcomes: Sequence[Outcome], rng: np.random.Generator) -> Outcome:
    left = rng.random()
    for outcome in outcomes:
        if (left := left - outcome[0]) < 0:
            break
    return outcome


class Step(NamedTuple):
    state: State
    move: str
    reward: float


def rollout(
    world: World,
    state: State,
    act: Callable[[State], str],
    horizon: int,
    rng: np.random.Generator,
    first: str | None = None,
) -> list[Step]:
    steps: list[Step] = []
    while state is not None and len(steps) < horizon:
        move = first if first and not steps else act(state)
        _, after, reward = draw(world.outcomes(state, move), rng)
        steps.append(Step(state, move, reward))
        state = after
    return steps


def reachable(world: World) -> list[State]:
    """In the order of a breadth-first search."""
    found = list(dict.fromkeys(world.starts))
    seen = {None, *found}
    for state in found:
        following = (s for move in world.moves(state) for _, s, _ in world.outcomes(state, move))
        new = [after for after in dict.fromkeys(following) if after not in seen]
        seen.update(new)
        found += new
        if len(found) > MAX_STATES:
            raise InputError(f"This world has over {MAX_STATES:,} states. Pass some as states=.")
    return found


@dataclass
class TableWorld:
    rules: str
    verdicts: Sequence[float]
    starts: Sequence[State]
    table: Mapping[State, Mapping[str, Sequence[Outcome]]]
    captions: Mapping[State, str]

    def moves(self, state: State) -> Sequence[str]:
        return list(self.table[state])

    def outcomes(self, state: State, move: str) -> Sequence[Outcome]:
        return self.table[state][move]

    def describe(self, state: State) -> str:
        return self.captions[state]


def world_of(
    env: gym.Env, caption: Caption | None, moves: Sequence[str] | None, steps: int, seed: int
) -> TableWorld:
    """From the env's table `P`, or else from `steps` of random play, with captions as states."""
    check_env(env)
    space = env.action_space
    if not isinstance(space, gym.spaces.Discrete):
        raise InputError(f"NLRL needs discrete actions, not {space}.")
    entry = registry.TABLE_WORDS.get(family_of(env).name)
    words = registry.load(entry)(env) if entry else None
    actions = range(space.start, space.start + space.n)
    own = [words.actions[a] if words else f"take action {a}" for a in actions]
    if moves is not None and (
        isinstance(moves, str) or not len(set(moves)) == len(moves) == space.n
    ):
        raise InputError(f"moves must be {space.n} different names, one an action, not {moves!r}.")
    names = dict(zip(actions, moves or own, strict=True))
    if words is None:
        starts, table = _counted(env, Narrator(env, caption), names, steps, seed)
        rules, captions = "An agent plays a game.", {state: state for state in table}
    else:
        rows = env.unwrapped.P  # type: ignore[attr-defined]
        table = {
            state: {
                name: [Outcome(p, None if over else s, r) for p, s, r, over in rows[state][a] if p]
                for a, name in names.items()
            }
            for state in (rows if isinstance(rows, Mapping) else range(len(rows)))
        }
        starts = [env.reset(seed=seed + episode)[0] for episode in range(_STARTS)]
        rules = words.description
        captions = {
            s: call("caption", caption, s, {}) if caption else words.describe(s) for s in table
        }
    return TableWorld(
        rules, _verdicts(table), starts if len({*starts}) > 1 else starts[:1], table, captions
    )


def _counted(
    env: gym.Env, narrator: Narrator, names: Mapping[int, str], steps: int, seed: int
) -> tuple[list[State], dict[State, dict[str, list[Outcome]]]]:
    rng, starts = np.random.default_rng(seed), []
    counts: dict[State, dict[int, Counter[tuple[str | None, float]]]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    age = LONGEST_EPISODE
    for action in rng.choice(list(names), steps).tolist():
        if age == LONGEST_EPISODE:
            narrator.start(*env.reset(seed=int(rng.integers(2**32))))
            starts.append(narrator.situation)
            age = 0
        before = narrator.situation
        obs, reward, terminated, truncated, info = env.step(action)
        narrator.start(obs, info)
        counts[before][action][None if terminated else narrator.situation, float(reward)] += 1
        age = LONGEST_EPISODE if terminated or truncated else age + 1
    # A caption that play never left counts as an ending.
    table = {
        state: {
            names[action]: [
                Outcome(count / seen.total(), after if after in counts else None, reward)
                for (after, reward), count in seen.items()
            ]
            for action, seen in sorted(row.items())
        }
        for state, row in counts.items()
    }
    return starts[:_STARTS], table


def _verdicts(table: Mapping[State, Mapping[str, Sequence[Outcome]]]) -> list[float]:
    """21 returns, from 20 steps of the commonest cost, or the worst reward, to the best."""
    rewards = Counter(o.reward for row in table.values() for each in row.values() for o in each)
    usual = rewards.most_common(1)[0][0]
    low, high = min(20 * usual, *rewards, 0), max(20 * usual, *rewards, 0)
    return sorted({float(f"{value:.3g}") for value in np.linspace(low, high, 21)})
