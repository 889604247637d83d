"""The exact chance of success in a small env, by dynamic programming over all its states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scipy import sparse

from llmguide.envs.graph.worlds import World

WON, LOST = "won", "lost"
LONGEST = 2000
"""The time limit of an env that has none."""

Outcomes = list[list[tuple[float, Any]]]
"""For each action, the chance of each next state."""


@dataclass(frozen=True)
class Task:
    """Row `state · actions + action` of `moves` and of `wins` is for that action in that state."""

    space: gym.Space
    states: list[Any]
    starts: np.ndarray
    moves: sparse.csr_array
    wins: np.ndarray
    limit: int

    def success(self, model: Any = None) -> float:
        """Of the model's sampled actions, or DQN's greedy ones. With no model, the best one's."""
        chances = None if model is None else self._chances(model)
        values = np.zeros(len(self.states))
        for _ in range(self.limit):
            each = (self.wins + self.moves @ values).reshape(len(values), -1)
            last, values = values, each.max(1) if chances is None else (chances * each).sum(1)
            if np.abs(values - last).max() < 1e-9 < values @ self.starts:
                break
        return float(values @ self.starts)

    def _chances(self, model: Any) -> np.ndarray:
        flat = model.observation_space != self.space
        obs = np.array([gym.spaces.flatten(self.space, s) if flat else s for s in self.states])
        if hasattr(model, "q_net"):
            return np.eye(model.action_space.n)[model.predict(obs, deterministic=True)[0]]
        with torch.no_grad():
            return model.policy.get_distribution(torch.as_tensor(obs)).distribution.probs.numpy()


@cache
def task_of(name: str) -> Task:
    env = gym.make(name)
    inner: Any = env.unwrapped
    if isinstance(inner, World):
        first, outcomes = {tuple(inner.reset(seed=0)[0].tolist()): 1.0}, _world_outcomes
    else:
        first = {s: p for s, p in enumerate(inner.initial_state_distrib) if p}
        outcomes = _table_outcomes
    states, numbers, entries, wins = list(first), {s: n for n, s in enumerate(first)}, [], []
    for state in states:
        for results in outcomes(inner, state):
            for chance, after in (each for each in results if each[1] not in (WON, LOST)):
                if after not in numbers:
                    numbers[after] = len(states)
                    states.append(after)
                entries.append((chance, len(wins), numbers[after]))
            wins.append(sum(chance for chance, after in results if after == WON))
    chances, rows, columns = zip(*entries, strict=True)
    moves = sparse.csr_array((chances, (rows, columns)), shape=(len(wins), len(states)))
    starts = np.array([first.get(state, 0.0) for state in states])
    limit = (env.spec and env.spec.max_episode_steps) or LONGEST
    return Task(env.observation_space, states, starts, moves, np.array(wins), limit)


def _table_outcomes(env: Any, state: int) -> Outcomes:
    """In these tables, only a hole ends an episode with no reward."""
    return [
        [(p, int(after) if not over else WON if paid else LOST) for p, after, paid, over in results]
        for results in env.P[state].values()
    ]


def _world_outcomes(env: World, state: tuple[int, ...]) -> Outcomes:
    slip, env._slip, afters = env._slip, 0.0, []
    for move in range(4):
        env.place, env.flags = (state[0], state[1]), dict(zip(env.FLAGS, state[2:], strict=True))
        obs, paid, over, _, _ = env.step(move)
        afters.append(tuple(obs.tolist()) if not over else WON if paid else LOST)
    env._slip = slip
    return [
        [(1 - slip if move == action else slip / 3, after) for move, after in enumerate(afters)]
        for action in range(4)
    ]
