"""What the worlds share: a map, four moves that slip, and a PDDL model with distances."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import FromPddl
from llmguide.abstractions.graph.observed import OwnObservations
from llmguide.arguments import number
from llmguide.step_values import checked_action

Cell = tuple[int, int]
MOVES = UP, DOWN, LEFT, RIGHT = (-1, 0), (1, 0), (0, -1), (0, 1)
BLOCKED, MOVED, LOST, WON = range(4)


class World(gym.Env):
    """The observation is the row, the column and the flags. Success pays 1, and nothing else does.

    With chance `slip`, one of the other three moves runs. "#" marks a wall, and "@" the start.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    MAP: ClassVar[tuple[str, ...]]
    FLAGS: ClassVar[Mapping[str, int]]
    """The number of values that each flag has."""
    GOAL: ClassVar[str]
    WAYS: ClassVar[Mapping[str, str]]
    """For each step of the model, the marks that it may walk on. It ends on the last."""

    def __init__(self, slip: float = 0.1, render_mode: str | None = None) -> None:
        self._slip, self.render_mode = number("slip", slip, 0, 1), render_mode
        self.action_space = spaces.Discrete(len(MOVES))
        sizes = [len(self.MAP), len(self.MAP[0]), *self.FLAGS.values()]
        self.observation_space = spaces.MultiDiscrete(sizes)
        self.abstraction = _model(type(self))  # type: ignore[arg-type]
        self.place, self.flags = self.find("@"), dict.fromkeys(self.FLAGS, 0)

    @abstractmethod
    def enter(self, mark: str, target: Cell, move: Cell) -> int:
        """Apply the rules for a move onto `target`, and say what came of it."""

    @classmethod
    @abstractmethod
    def facts(cls, place: Cell, flags: Mapping[str, int]) -> Iterator[str]: ...

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place, self.flags = self.find("@"), dict.fromkeys(self.FLAGS, 0)
        return self.observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = checked_action(action, len(MOVES))
        if (draw := self.np_random.random()) < self._slip:
            action = (action + 1 + int(3 * draw / self._slip)) % 4
        move = MOVES[action]
        target = self.place[0] + move[0], self.place[1] + move[1]
        mark = self.MAP[target[0]][target[1]]
        outcome = BLOCKED if mark == "#" else self.enter(mark, target, move)
        if outcome != BLOCKED:
            self.place = target
        won = outcome == WON
        return self.observation(), float(won), outcome >= LOST, False, {"is_success": won}

    def render(self) -> Any:
        rows = [list(row.replace("@", ".")) for row in self.MAP]
        rows[self.place[0]][self.place[1]] = "@"
        return "\n".join(map("".join, rows))

    @classmethod
    def find(cls, mark: str) -> Cell:
        return divmod("".join(cls.MAP).index(mark), len(cls.MAP[0]))

    def observation(self) -> np.ndarray:
        return np.array([*self.place, *self.flags.values()])


class _Reader:
    def __init__(self, world: type[World]) -> None:
        self._world = world
        self._distances = {step: _distances(world, marks) for step, marks in world.WAYS.items()}
        self.span = max(max(moves.values()) for moves in self._distances.values())
        self._facts: dict[bytes, list[str]] = {}

    def facts(self, obs: np.ndarray) -> list[str]:
        if (key := obs.tobytes()) not in self._facts:
            row, column, *values = obs.tolist()
            flags = dict(zip(self._world.FLAGS, values, strict=True))
            self._facts[key] = list(self._world.facts((row, column), flags))
        return self._facts[key]

    def distance(self, obs: np.ndarray, step: str) -> float:
        return self._distances[step].get((obs.item(0), obs.item(1)), math.inf)


class _WorldRoute(FromPddl):
    def bind(self, env: gym.Env, seed: int) -> OwnObservations:
        return OwnObservations(super().bind(env, seed), env)

    def goal_test(self) -> None:  # type: ignore[override]
        """A world reports its own success, and a wrapper may change what this test would read."""


@cache
def _model(world: type[World]) -> FromPddl:
    reader, domain = _Reader(world), Path(__file__).with_name(f"{world.__name__.lower()}.pddl")
    return _WorldRoute(domain, world.GOAL, reader.facts, span=reader.span, distance=reader.distance)


def _distances(world: type[World], marks: str) -> dict[Cell, int]:
    """Moves to the last mark. Marks that are not listed can be left, and not crossed."""
    found, queue = {world.find(marks[-1]): 0}, [world.find(marks[-1])]
    for row, column in queue:
        for cell in ((row + down, column + across) for down, across in MOVES):
            mark = world.MAP[cell[0]][cell[1]]
            if mark != "#" and cell not in found:
                found[cell] = found[row, column] + 1
                queue += [cell] * (mark in ".@" + marks)
    return found
