"""An abstraction whose graph comes from random play."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from numbers import Real
from operator import eq, itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import Episode, random_episodes
from llmguide.abstractions.graph.cells import Axis, Cell, CellAbstraction
from llmguide.abstractions.graph.observed import ObservedAbstraction, Scale, hashable_state
from llmguide.abstractions.graph.problem import GOAL, Graph, Move
from llmguide.abstractions.user_functions import call
from llmguide.arguments import whole
from llmguide.core import InputError, NoPlanError, Record

MAX_FEATURES = 16
SUCCESSES = 3
_SOFTNESS, _SWEEPS = 5, 5000

Feature = int | str | Callable[[Any], float]
Rollout = Episode[list[float]]
"""An episode of random play, with the features' values at each step."""

Node = Cell | str | None
"""A cell, `GOAL`, or None for an episode that ended in failure."""


@dataclass(frozen=True)
class FromRollouts:
    """An abstraction that is learned from rollouts, which are episodes of random play.

    Its states are the cells of a grid over some features, and its moves are the changes of cell
    that were seen. The size of the rewards comes from the rollouts too.

    Args:
        features: For each name, an index or key into the observation, or a function of it that
            gives a number. A list of names stands for those keys of a Dict observation, or else
            for the indices 0, 1 and so on.
        bins: The cells along each feature. One with no more values than that keeps them.
        steps: Rollouts go on for at least this many steps, and until three have succeeded.
        max_steps: They stop after the episode that passes this, and one success must then do.
    """

    features: Mapping[str, Feature] | Sequence[str]
    bins: int = field(default=20, kw_only=True)
    steps: int = field(default=5000, kw_only=True)
    max_steps: int = field(default=100_000, kw_only=True)
    costly = True

    def __post_init__(self) -> None:
        listed = isinstance(self.features, Mapping | list | tuple)
        if not (listed and 1 <= len(self.features) <= MAX_FEATURES):
            raise InputError(
                f'Give 1 to {MAX_FEATURES} features, such as ["position", "speed"], not '
                f"{self.features!r}."
            )
        whole("bins", self.bins, 2, 1000)
        whole("steps", self.steps, 1, whole("max_steps", self.max_steps, 1, 10**7))

    def bind(self, env: gym.Env, seed: int) -> ObservedAbstraction:
        """Play the rollouts, and return the abstraction that they give.

        Args:
            env: The env to play in. It is reset and stepped.
            seed: The seed of that play.
        """
        episodes, steps = self._play(env, partial(_values, self._readers(env)), seed)
        columns = zip(*(values for episode in episodes for values in episode.readings), strict=True)
        axes = [Axis.over(column, int(self.bins)) for column in columns]
        edges = _edges(episodes, lambda values: tuple(map(Axis.cell, axes, values)))
        learned = {
            "axes": [{"centres": axis.centres, "smooth": axis.smooth} for axis in axes],
            "moves": [[cell, m.state, m.cost] for cell, moves in edges.items() for m in moves],
            "scale": _scale(episodes),
            "env_steps": steps,
        }
        return self.restore(env, learned)

    def restore(self, env: gym.Env, learned: Record) -> ObservedAbstraction:
        """The abstraction that `bind` gave, with no rollouts.

        Args:
            env: The env to read.
            learned: That abstraction's attribute of this name, which a saved run keeps.
        """
        readers, edges = self._readers(env), defaultdict(list)
        for cell, after, cost in learned["moves"]:
            edges[tuple(cell)].append(Move(hashable_state(after), cost))
        graph = Graph(
            f"Its state is the level of each of these, counted from 0: {', '.join(readers)}.",
            partial(_moves, [*readers], edges),
            partial(eq, GOAL),
            partial(_describe, [*readers]),
        )
        scale, axes = Scale(**learned["scale"]), [Axis(**axis) for axis in learned["axes"]]
        found = CellAbstraction(scale, graph, partial(_values, readers), axes, list(edges))
        found.env_steps, found.learned = learned["env_steps"], learned
        return found

    def _readers(self, env: gym.Env) -> Mapping[str, Callable[[Any], object]]:
        given = self.features
        keys = given if isinstance(env.observation_space, gym.spaces.Dict) else range(len(given))
        named: Mapping[str, Feature] = (
            given if isinstance(given, Mapping) else dict(zip(given, keys, strict=True))
        )
        readers = {name: f if callable(f) else itemgetter(f) for name, f in named.items()}
        if isinstance(env.observation_space, gym.spaces.Discrete):  # It is its own only entry.
            readers |= {name: int for name, feature in named.items() if feature == 0}
        return readers

    def _play(
        self, env: gym.Env, read: Callable[[object], list[float]], seed: int
    ) -> tuple[list[Rollout], int]:
        episodes, steps, successes = [], 0, 0
        for episode in random_episodes(env, read, seed):
            episodes.append(episode)
            steps, successes = steps + len(episode.rewards), successes + episode.success
            if steps >= (self.steps if successes >= SUCCESSES else self.max_steps):
                break
        if not successes:
            raise NoPlanError(
                f"Random play never reached the goal in {steps:,} steps, so there is no graph to "
                "plan on. Raise max_steps, or write the abstraction with FromFunctions."
            )
        return episodes, steps


def _name(features: list[str], cell: Cell | str) -> str:
    return GOAL if cell == GOAL else " ".join(map("{} {}".format, features, cell))


def _describe(features: list[str], cell: Cell | str) -> str:
    return f"You are at {_name(features, cell)}."


def _moves(features: list[str], edges: dict[Cell, list[Move]], cell: Cell) -> dict[str, Move]:
    return {f"reach {_name(features, move.state)}": move for move in edges.get(cell, ())}


def _values(readers: Mapping[str, Callable[[Any], object]], obs: object) -> list[float]:
    return [_number(name, call(name, reader, obs)) for name, reader in readers.items()]


def _number(name: str, value: object) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"The feature {name} must be one finite number, not {value!r}.")
    return float(value)


def _edges(
    episodes: list[Rollout], cell_of: Callable[[list[float]], Cell]
) -> dict[Cell, list[Move]]:
    """For each cell that can reach the goal, the changes that were seen to bring it nearer.

    A cheapest path would chain lucky changes that no one episode can make. So a cell's distance is
    a soft minimum over all the ways that play took (Todorov, 2006), and a move costs its fall.
    """
    visits: Counter[Node] = Counter()
    changes: Counter[tuple[Node, Node]] = Counter()
    for episode in episodes:
        cells: list[Node] = [cell_of(values) for values in episode.readings]
        if episode.terminated or episode.success:
            cells[-1] = GOAL if episode.success else None
        visits.update(cells[:-1])
        changes.update(pair for pair in pairwise(cells) if pair[0] != pair[1])
    distance = _soft_distances(visits, changes)
    edges = defaultdict(list)
    for (cell, following), _ in changes.most_common():
        if isinstance(cell, tuple) and distance[following] < distance[cell]:
            edges[cell].append(Move(following, distance[cell] - distance[following]))
    return edges


def _soft_distances(
    visits: Counter[Node], changes: Counter[tuple[Node, Node]]
) -> dict[Node, float]:
    """d(i) = stay(i) − T·log Σ p(j | i)·exp(−d(j) / T), with T a few typical stays."""
    cells = list(dict.fromkeys([GOAL, *(cell for pair in changes for cell in pair)]))
    numbers = {cell: number for number, cell in enumerate(cells)}
    sources, targets = np.array([[numbers[cell] for cell in pair] for pair in changes]).T
    counts = np.array(list(changes.values()))
    exits = np.bincount(sources, counts)[sources]
    stays = np.array([visits[cell] for cell in cells])[sources] / exits
    softness = _SOFTNESS * np.median(stays)
    weights = counts / exits * np.exp(-stays / softness)
    desirability: np.ndarray = np.zeros(len(cells))
    for _ in range(_SWEEPS):
        desirability[0], before = 1, desirability
        desirability = np.bincount(sources, weights * before[targets], len(cells))
        if np.allclose(desirability[1:], before[1:], 1e-6, 0):
            break
    desirability[0] = 1
    with np.errstate(divide="ignore"):
        return dict(zip(cells, (-softness * np.log(desirability)).tolist(), strict=True))


def _scale(episodes: list[Rollout]) -> Record:
    ordinary = [reward for episode in episodes for reward in episode.rewards[:-1]]
    finals = Counter(episode.rewards[-1] for episode in episodes if episode.success)
    step_reward = min(float(np.median(ordinary or [0])), 0)
    goal_reward = max(*finals, 0) or float(not step_reward)
    return {"goal_reward": goal_reward, "step_reward": step_reward}
