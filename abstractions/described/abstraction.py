"""Reads one env for `FromDescription`."""

from __future__ import annotations

import copy
from collections import deque
from typing import Self

import gymnasium as gym
import numpy as np

from llmguide.abstractions.described.agenda import blank_agenda
from llmguide.abstractions.described.graph import GraphFile, LearnedGraph
from llmguide.abstractions.described.names import check_fit
from llmguide.abstractions.described.planner import LearningPlanner, Shared
from llmguide.abstractions.described.problem import DescribedProblem
from llmguide.abstractions.described.recorder import Recorder, Stretch
from llmguide.abstractions.described.reporting import graph_of
from llmguide.abstractions.described.variables import Reader, Variables
from llmguide.core import Abstraction, InputError, Learning, Observation, Planner, Record
from llmguide.success import pays_off

MOST_WAITING = 2048
"""The stretches that can wait for the next reset. Older ones are dropped."""


class DescribedAbstraction(Learning, Abstraction):
    """It is a route too: the envs that are given it share what they learn."""

    family, costly = "described", True
    reads_observations = True

    def __init__(self, variables: Variables, shared: Shared) -> None:
        self._variables, self._shared = variables, shared
        self._outbox: deque[Stretch] | None = deque(maxlen=MOST_WAITING)
        self._reader: Reader | None = None
        self._recorder: Recorder | None = None
        self._heard = self._stored = False
        self._reward = 0.0

    def bind(self, env: gym.Env, seed: int) -> Self:
        twin = copy.copy(self)
        twin._recorder = twin._reader = None
        return twin

    def frozen(self) -> Self:
        """For evaluation: it follows what is learned, and adds nothing."""
        (twin := copy.copy(self))._outbox = None
        return twin

    def planner(self, planner: Planner) -> Planner:
        return LearningPlanner(self._shared, planner)

    def hear_reset(self, obs: Observation, info: Record) -> None:
        if self._reader is None:
            reader = Reader(self._variables, obs, info)
            if self._shared.knowledge is None:
                check_fit(self._shared.sentence, reader.given_names)
            self._reader = reader
        if self._recorder is not None:
            self._recorder.hand_on(True)
        self._recorder = Recorder(self._reader, self._outbox, obs, info)
        self._heard, self._reward = True, 0.0

    def hear_step(
        self, obs: Observation, reward: float, terminated: bool, info: Record, success: bool | None
    ) -> None:
        """Where success is unknown, it aims at whatever pays."""
        if success is None:
            success = reward > 0 or (terminated and pays_off(reward, self._reward))
        self._reward = reward
        if self._recorder is not None:
            self._recorder.step(obs, info, reward, success, terminated)

    def ground(self, obs: Observation = None) -> DescribedProblem:
        known, news = self._shared.knowledge, list[Stretch]()
        if not (self._heard or self._stored):
            self.hear_reset(obs, {})
        self._heard, start = False, self.observe(obs)
        while self._outbox and not self._stored:
            news.append(self._outbox.popleft())
        assert self._reader is not None
        layout = self._reader.layout
        agenda = known.agenda if known and known.layout == layout else blank_agenda(layout)
        return DescribedProblem(self._shared.sentence, agenda, start, tuple(news))

    def observe(self, obs: Observation = None) -> np.ndarray:
        return obs if self._stored else self.reading(obs)

    def reading(self, obs: Observation) -> np.ndarray:
        if self._recorder is None:
            raise InputError("This abstraction has seen no episode. Reset its env first.")
        return self._recorder.row

    def detached(self) -> Self:
        """A copy that takes a stored `reading` as its observation."""
        (twin := copy.copy(self))._stored = True
        return twin

    @property
    def revision(self) -> int:
        return self._shared.knowledge.revision if self._shared.knowledge else 0

    @property
    def graph(self) -> LearnedGraph:
        """What is known now."""
        if self._shared.knowledge is not None:
            return graph_of(self._shared.sentence, self._shared.knowledge.copy())
        return self._shared.given or LearnedGraph(GraphFile(sentence=self._shared.sentence))

    @property
    def learned(self) -> Record | None:
        return self.graph.record() if self._shared.knowledge or self._shared.given else None
